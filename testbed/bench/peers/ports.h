/* Opening a virtual device, for the generator and for a peer on a wire. */
#pragma once

#include <rte_dev.h>
#include <rte_ethdev.h>

#include "pool.h"

#define RING 1024

/* Returns its port's id, or -1. */
static int open_port(const char *device, struct rte_mempool *pool)
{
    struct rte_eth_conf conf = {0};
    struct rte_dev_iterator iterator;
    uint16_t port;
    if (!pool || rte_dev_probe(device))
        return -1;
    RTE_ETH_FOREACH_MATCHING_DEV(port, device, &iterator) {
        rte_eth_iterator_cleanup(&iterator);
        bool has_failed = rte_eth_dev_configure(port, 1, 1, &conf) ||
                          rte_eth_rx_queue_setup(port, 0, RING, SOCKET_ID_ANY, NULL, pool) ||
                          rte_eth_tx_queue_setup(port, 0, RING, SOCKET_ID_ANY, NULL) ||
                          rte_eth_dev_start(port);
        return has_failed ? -1 : port;
    }
    return -1;
}
