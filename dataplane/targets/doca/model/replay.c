/*
 * A replay: each packet comes to its port, and goes to the host if the switch misses it.
 *
 * A rule's counter is read after each of its packets, so that idle times are exact. On a card,
 * counters are polled.
 */
#include "../driver.h"
#include "model.h"

enum { ETHERNET = 1, TIDYING_INTERVAL = 1000000000 };

struct replay {
	struct lateen_driver *driver;
	uint8_t **spare;
	/* It pauses for the residency policy at this time and length of the logs, or at this length. */
	int64_t review_time;
	word review_logged, most_logged;
	int64_t tidied_at;
};

static bool completes_in_switch(struct replay *replay, struct lateen_packet *packet)
{
	struct passage passage = {.frame = packet->data, .size = packet->captured, .spare = replay->spare};
	word port = port_for(replay->driver->host, packet);

	if (packet->link != ETHERNET || packet->wire > packet->captured || port == PORTS)
		return false;
	enum fate fate = receive(replay->driver->ports[port].id, &passage);
	struct rule *rule = passage.context;

	/* A card would lose what comes while it is being reset. */
	if (fate == TO_CORES || !rule)
		return false;
	if (fate == SENT && passage.exit != replay->driver->ports[port ^ 1].id)
		complain(__func__, "a packet left by the wrong port");
	collect(rule);
	collect_red(replay->driver);
	packet->verdict = fate == SENT ? 0 : rule->outcome.verdict + rule->outcome.meter.verdict;
	packet->way = fate == SENT ? rule->outcome.way : 0;
	packet->data = passage.frame;
	packet->wire += passage.size - packet->captured;
	packet->captured = passage.size;
	return true;
}

/* Return how many packets it took before the residency policy's turn came. */
word doca_model_replay(struct replay *replay, struct lateen_packet *packets, word count, word time_shift)
{
	struct lateen_driver *driver = replay->driver;
	const struct lateen_host *host = driver->host;

	for (word number = 0; number < count; number++) {
		struct lateen_packet *packet = &packets[number];

		lateen_driver_advance(driver, packet->time + time_shift);
		model.now = *host->now;
		if (host->logged >= (model.now >= replay->review_time ? replay->review_logged : replay->most_logged))
			return number;
		/* Ageing looks at every rule, so the more there are, the less often it runs. */
		if (model.now - replay->tidied_at >= TIDYING_INTERVAL * (1 + (int64_t)driver->shared->rules / 1024)) {
			replay->tidied_at = model.now;
			lateen_driver_tidy(driver);
		}
		if (!completes_in_switch(replay, packet))
			lateen_driver_process(driver, packet, 1, time_shift);
	}
	return count;
}
