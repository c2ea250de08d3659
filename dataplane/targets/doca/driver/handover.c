/* From one version of a deployment to the next, while the switch goes on forwarding. */
#include <stdlib.h>

#include "driver.h"

/* One for each direction, and one for a flow that has no entry. */
enum { RULES_FOR_A_FLOW = 3 };

static bool make_room(struct lateen_driver *driver, word room)
{
	word chain_mask = ((word)2 << bit_length(room)) - 1;

	free(driver->rules);
	free(driver->chains);
	free(driver->missed);
	driver->rules = calloc(room, sizeof *driver->rules);
	driver->chains = calloc(chain_mask + 1, sizeof *driver->chains);
	driver->missed = calloc(chain_mask + 1, sizeof *driver->missed);
	driver->chain_mask = chain_mask, driver->extent = 0, driver->free = driver->suspects = NULL;
	return driver->rules && driver->chains && driver->missed;
}

word lateen_driver_adopt(struct lateen_driver *driver, struct lateen_host *host)
{
	struct layout layout = {.room = RULES_FOR_A_FLOW * most(host->flows, 1), .is_routed = host->is_routed,
				.macs = {host->macs[0], host->macs[1]}, .mtu = host->mtu};

	memcpy(layout.pipes, host->nf->pipes, sizeof layout.pipes);
	driver->host = host, driver->red_verdict = 0;
	if (!driver->shared->is_up || memcmp(&layout, &driver->layout, sizeof layout)) {
		stop_ports(driver);
		driver->layout = layout;
		return !failed(driver, make_room(driver, layout.room) ? DOCA_SUCCESS : DOCA_ERROR_NO_MEMORY,
			       "making room for rules") && start_ports(driver);
	}
	driver->is_adopting = true;
	for (word number = 0; number < driver->extent; number++)
		if (driver->rules[number].is_used)
			reinterpret(&driver->rules[number]);
	driver->is_adopting = false;
	settle(driver);
	return 0;
}

/* The next version may have other reasons, so no rule that drops is left to it. */
word lateen_driver_pause(struct lateen_driver *driver)
{
	for (struct rule *rule = driver->rules; rule < driver->rules + driver->extent; rule++)
		if (rule->is_used && (rule->outcome.verdict || rule->outcome.meter.entry))
			doom(rule);
	settle(driver);
	return lateen_driver_collect(driver, 0, driver->extent);
}
