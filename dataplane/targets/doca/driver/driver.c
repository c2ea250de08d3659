/* The driver's life, and the bursts of packets that the switch has missed. */
#include <stdio.h>
#include <stdlib.h>

#include "driver.h"

enum { BURST = 64, RULES_FOR_A_FLOW = 3, AGEING_MICROSECONDS = 1000, AGEING_ROUNDS = 16 };

struct lateen_driver *lateen_driver_create(struct lateen_host *host, const char *first, const char *second)
{
	struct lateen_driver *driver = calloc(1, sizeof *driver);

	snprintf(host->problem, sizeof host->problem, "there is not enough memory for the driver");
	if (!driver)
		return NULL;
	driver->host = host;
	driver->fixtures.driver = driver;
	driver->last_due = &driver->due;
	/* One for each direction, and one for a flow that has no entry. */
	driver->room = RULES_FOR_A_FLOW * most(host->flows, 1);
	driver->chain_mask = ((word)2 << bit_length(driver->room)) - 1;
	driver->rules = calloc(driver->room, sizeof *driver->rules);
	driver->chains = calloc(driver->chain_mask + 1, sizeof *driver->chains);
	driver->missed = calloc(driver->chain_mask + 1, sizeof *driver->missed);
	if (driver->rules && driver->chains && driver->missed &&
	    open_device(driver, &driver->ports[0], first) && open_device(driver, &driver->ports[1], second)) {
		host->problem[0] = '\0';
		return driver;
	}
	lateen_driver_destroy(driver);
	return NULL;
}

void lateen_driver_destroy(struct lateen_driver *driver)
{
	stop_ports(driver);
	for (unsigned number = 0; number < PORTS; number++)
		if (driver->ports[number].device)
			doca_dev_close(driver->ports[number].device);
	free(driver->rules);
	free(driver->chains);
	free(driver->missed);
	free(driver);
}

word lateen_driver_start(struct lateen_driver *driver)
{
	driver->is_wanted = true;
	return driver->is_up || start_ports(driver);
}

word lateen_driver_stop(struct lateen_driver *driver)
{
	lateen_driver_collect(driver, 0, driver->extent);
	driver->is_wanted = false;
	stop_ports(driver);
	return 0;
}

word lateen_driver_process(struct lateen_driver *driver, struct lateen_packet *packets, word count,
			   word time_shift)
{
	for (word first = 0; first < count; first += BURST) {
		word size = least(BURST, count - first), known = 0;
		struct flow flows[BURST];

		/* Before the host rewrites them. */
		for (word row = 0; row < size; row++)
			known += flow_of(&packets[first + row], &flows[known]);
		driver->host->process(driver->host->arena, packets + first, size, time_shift);
		settle(driver);
		for (word row = 0; row < known && driver->is_up; row++)
			learn(driver, &flows[row]);
		settle(driver);
	}
	return 0;
}

word lateen_driver_advance(struct lateen_driver *driver, word now)
{
	driver->host->advance(driver->host->arena, now);
	settle(driver);
	return 0;
}

word lateen_driver_extent(const struct lateen_driver *driver)
{
	return driver->extent;
}

word lateen_driver_recheck(struct lateen_driver *driver, word first, word count)
{
	for (word number = first; number < least(first + count, driver->extent); number++)
		suspect(&driver->rules[number]);
	settle(driver);
	return 0;
}

word lateen_driver_collect(struct lateen_driver *driver, word first, word count)
{
	for (word number = first; number < least(first + count, driver->extent); number++)
		collect(&driver->rules[number]);
	collect_red(driver);
	return 0;
}

word lateen_driver_tidy(struct lateen_driver *driver)
{
	if (driver->is_wanted && !driver->is_up)
		return start_ports(driver);
	for (unsigned number = 0; number < PORTS && driver->is_up; number++) {
		struct doca_flow_port *port = driver->ports[number].port;

		driver->has_failed |= doca_flow_entries_process(port, QUEUE, 0, QUEUE_DEPTH) != DOCA_SUCCESS;
		for (unsigned round = 0; round < AGEING_ROUNDS && !driver->has_failed; round++)
			if (doca_flow_aging_handle(port, QUEUE, AGEING_MICROSECONDS, 0) < 0)
				break;
	}
	settle(driver);
	return 0;
}
