/*
 * The packet loop's way to the ports. DPDK starts only the switch manager, so each port has a range
 * of its queues: the pipes spread the port's misses over them, and metadata names the way out.
 */
#include <rte_ethdev.h>
#include <rte_flow.h>

#include "driver.h"

static uint16_t manager, queues, ids[PORTS];

/* Return DPDK's id for the manager, which is then to be started, or an error below 0. */
int64_t lateen_queues_prepare(const struct lateen_driver *driver)
{
	int result = rte_flow_dynf_metadata_register();

	manager = rte_eth_find_next(0), queues = driver->shared->queues;
	for (unsigned number = 0; number < PORTS; number++)
		ids[number] = driver->ports[number].id;
	return result < 0 ? result : manager;
}

int64_t lateen_queues_receive(int64_t port, int64_t queue, struct rte_mbuf **mbufs, int64_t most)
{
	return rte_eth_rx_burst(manager, port * queues + queue, mbufs, most);
}

int64_t lateen_queues_transmit(int64_t port, int64_t queue, struct rte_mbuf **mbufs, int64_t count)
{
	for (int64_t place = 0; place < count; place++) {
		rte_flow_dynf_metadata_set(mbufs[place], ids[port]);
		mbufs[place]->ol_flags |= RTE_MBUF_DYNFLAG_TX_METADATA;
	}
	return rte_eth_tx_burst(manager, port * queues + queue, mbufs, count);
}
