/* The driver's life, and the bursts of packets that the switch has missed. */
#include <stdio.h>
#include <stdlib.h>

#include "driver.h"

enum { BURST = 64, AGEING_MICROSECONDS = 1000, AGEING_ROUNDS = 16 };

struct lateen_driver *lateen_driver_open(struct lateen_switch *shared)
{
	struct lateen_driver *driver = calloc(1, sizeof *driver);

	snprintf(shared->problem, sizeof shared->problem, "there is not enough memory for the driver");
	if (!driver)
		return NULL;
	driver->shared = shared;
	driver->fixtures.driver = driver;
	driver->last_due = &driver->due;
	if (open_devices(driver))
		return driver;
	lateen_driver_close(driver);
	return NULL;
}

void lateen_driver_close(struct lateen_driver *driver)
{
	stop_ports(driver);
	if (driver->is_initialised)
		doca_flow_destroy();
	close_devices(driver);
	free(driver->rules);
	free(driver->chains);
	free(driver->missed);
	free(driver);
}

word lateen_driver_process(struct lateen_driver *driver, struct lateen_packet *packets, word count,
			   word time_shift)
{
	for (word first = 0; first < count; first += BURST) {
		word size = least(BURST, count - first), known = 0;
		struct flow flows[BURST];

		/* Before the host rewrites them. */
		for (word row = 0; row < size; row++)
			known += flow_of(driver->host, &packets[first + row], &flows[known]);
		driver->host->process(driver->host->arena, packets + first, size, time_shift);
		settle(driver);
		for (word row = 0; row < known && driver->shared->is_up; row++)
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
	if (!driver->shared->is_up)
		return start_ports(driver);
	driver->has_failed |= doca_flow_entries_process(driver->manager, QUEUE, 0, QUEUE_DEPTH) != DOCA_SUCCESS;
	for (unsigned round = 0; round < AGEING_ROUNDS && !driver->has_failed; round++)
		if (doca_flow_aging_handle(driver->manager, QUEUE, AGEING_MICROSECONDS, 0) < 0)
			break;
	settle(driver);
	return 0;
}
