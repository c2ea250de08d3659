/* What Python and the packet loop cannot call in DPDK by themselves: its inline functions, and
 * those that take its structures. Only the stable API of 22.11 and later is used. */
#include <errno.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <rte_dev.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_log.h>
#include <rte_mbuf.h>

#include "pool.h"

/* As in layout.py. */
#define AT(field, offset) _Static_assert(offsetof(struct rte_mbuf, field) == offset, #field)
AT(buf_addr, 0);
AT(data_off, 16);
AT(nb_segs, 20);
AT(pkt_len, 36);
AT(data_len, 40);
AT(buf_len, 54);

/* An Ethernet header, two tags and a CRC. */
#define OVERHEAD 26

struct facts {
    int64_t rx_queues, tx_queues, has_rss, longest_mtu, socket;
    struct rte_ether_addr mac;
};

/* DPDK's messages go to this descriptor, or to stderr if it is negative. */
void lateen_log_to(int descriptor)
{
    static FILE *stream;
    rte_openlog_stream(stderr);
    if (stream)
        fclose(stream);
    stream = descriptor < 0 ? NULL : fdopen(dup(descriptor), "w");
    if (stream)
        rte_openlog_stream(stream);
}

int lateen_init(int count, char **arguments)
{
    return rte_eal_init(count, arguments) < 0 ? -rte_errno : 0;
}

struct rte_mempool *lateen_pool(const char *name, unsigned count, int socket)
{
    return make_pool(name, count, socket);
}

/* Returns the port's id. */
int lateen_probe(const char *device, struct facts *facts)
{
    struct rte_dev_iterator iterator;
    struct rte_eth_dev_info info;
    int result = rte_dev_probe(device);
    if (result < 0 && result != -EEXIST)
        return result;
    uint16_t port;
    RTE_ETH_FOREACH_MATCHING_DEV(port, device, &iterator) {
        rte_eth_iterator_cleanup(&iterator);
        if ((result = rte_eth_dev_info_get(port, &info)) < 0)
            return result;
        *facts = (struct facts){
            .rx_queues = info.max_rx_queues, .tx_queues = info.max_tx_queues,
            .has_rss = (info.flow_type_rss_offloads & RTE_ETH_RSS_IP) != 0,
            .longest_mtu = RTE_MIN(info.max_mtu, info.max_rx_pktlen - OVERHEAD),
            .socket = rte_eth_dev_socket_id(port)};
        rte_eth_macaddr_get(port, &facts->mac);
        return port;
    }
    return -ENODEV;
}

int lateen_start(uint16_t port, uint16_t rx_queues, uint16_t tx_queues, uint16_t mtu,
                 struct rte_mempool *pool, uint16_t rx_size, uint16_t tx_size)
{
    struct rte_eth_dev_info info;
    struct rte_eth_conf conf = {.rxmode.mtu = mtu};
    int result = rte_eth_dev_info_get(port, &info), socket = rte_eth_dev_socket_id(port);
    if (result < 0)
        return result;
    if (mtu > RTE_ETHER_MTU) {
        conf.rxmode.offloads = info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_SCATTER;
        conf.txmode.offloads = info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_MULTI_SEGS;
    }
    conf.rx_adv_conf.rss_conf.rss_hf = rx_queues == 1 ? 0 :
        info.flow_type_rss_offloads & (RTE_ETH_RSS_IP | RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP);
    if (conf.rx_adv_conf.rss_conf.rss_hf)
        conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
    if ((result = rte_eth_dev_configure(port, rx_queues, tx_queues, &conf)) < 0 ||
        (result = rte_eth_dev_adjust_nb_rx_tx_desc(port, &rx_size, &tx_size)) < 0)
        return result;
    for (uint16_t queue = 0; queue < rx_queues && result == 0; queue++)
        result = rte_eth_rx_queue_setup(port, queue, rx_size, socket, NULL, pool);
    for (uint16_t queue = 0; queue < tx_queues && result == 0; queue++)
        result = rte_eth_tx_queue_setup(port, queue, tx_size, socket, NULL);
    if (result < 0 || (result = rte_eth_dev_start(port)) < 0)
        return result;
    /* A virtual device may have no filter to turn off. */
    rte_eth_promiscuous_enable(port);
    rte_eth_allmulticast_enable(port);
    return 0;
}

void lateen_close(uint16_t port)
{
    struct rte_eth_dev_info info;
    if (rte_eth_dev_info_get(port, &info) < 0)
        return;
    rte_eth_dev_stop(port);
    rte_eth_dev_close(port);
    /* One card may have several ports. */
    if (rte_eth_find_next_of(0, info.device) == RTE_MAX_ETHPORTS)
        rte_dev_remove(info.device);
}

int lateen_has_link(uint16_t port)
{
    struct rte_eth_link link;
    return rte_eth_link_get_nowait(port, &link) == 0 && link.link_status == RTE_ETH_LINK_UP;
}

void lateen_losses(uint16_t port, uint64_t losses[2])
{
    struct rte_eth_stats stats;
    if (rte_eth_stats_get(port, &stats) == 0)
        losses[0] = stats.imissed, losses[1] = stats.ierrors;
}

/* The packet loop calls the rest. */

int64_t lateen_receive(int64_t port, int64_t queue, struct rte_mbuf **mbufs, int64_t most)
{
    return rte_eth_rx_burst(port, queue, mbufs, most);
}

int64_t lateen_transmit(int64_t port, int64_t queue, struct rte_mbuf **mbufs, int64_t count)
{
    return rte_eth_tx_burst(port, queue, mbufs, count);
}

void lateen_free(struct rte_mbuf **mbufs, int64_t count)
{
    rte_pktmbuf_free_bulk(mbufs, count);
}

void lateen_linearise(const struct rte_mbuf *mbuf, char *frame)
{
    for (; mbuf; frame += mbuf->data_len, mbuf = mbuf->next)
        memcpy(frame, rte_pktmbuf_mtod(mbuf, void *), mbuf->data_len);
}

struct rte_mbuf *lateen_copy(struct rte_mempool *pool, const char *frame, int64_t size)
{
    return copy_to_pool(pool, frame, size);
}
