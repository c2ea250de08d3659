/* A pool of mbufs. The benchmarks' peers make theirs in the same way. */
#pragma once

#include <string.h>

#include <rte_eal.h>
#include <rte_mbuf.h>
#include <rte_memzone.h>

#define POOL_CACHE 512

/* Without huge pages DPDK gives each mbuf a page of its own, for the sake of DMA. All then compete
 * for the same few sets of the caches. Virtual devices do no DMA, so here they lie side by side. */
static struct rte_mempool *make_pool(const char *name, unsigned count, int socket)
{
    if (rte_eal_has_hugepages() || rte_eal_has_pci())
        return rte_pktmbuf_pool_create(name, count, POOL_CACHE, 0, RTE_MBUF_DEFAULT_BUF_SIZE, socket);
    struct rte_mempool *pool = rte_mempool_create_empty(
        name, count, sizeof(struct rte_mbuf) + RTE_MBUF_DEFAULT_BUF_SIZE, POOL_CACHE,
        sizeof(struct rte_pktmbuf_pool_private), socket, RTE_MEMPOOL_F_NO_IOVA_CONTIG);
    if (!pool)
        return NULL;
    size_t size = (size_t)(count + 1) * (pool->header_size + pool->elt_size + pool->trailer_size);
    const struct rte_memzone *zone = rte_memzone_reserve(name, size, socket, 0);
    rte_pktmbuf_pool_init(pool, NULL);
    if (!zone || rte_mempool_populate_iova(pool, zone->addr, zone->iova, size, NULL, NULL) < 0) {
        rte_mempool_free(pool);
        rte_memzone_free(zone);
        return NULL;
    }
    rte_mempool_obj_iter(pool, rte_pktmbuf_init, NULL);
    return pool;
}

/* A frame in as many mbufs as it takes, or NULL. */
static inline struct rte_mbuf *copy_to_pool(struct rte_mempool *pool, const char *frame, int64_t size)
{
    struct rte_mbuf *head = NULL;
    do {
        struct rte_mbuf *mbuf = rte_pktmbuf_alloc(pool);
        if (!mbuf) {
            rte_pktmbuf_free(head);
            return NULL;
        }
        uint16_t part = RTE_MIN(size, rte_pktmbuf_tailroom(mbuf));
        memcpy(rte_pktmbuf_append(mbuf, part), frame, part);
        frame += part, size -= part;
        if (head)
            rte_pktmbuf_chain(head, mbuf);
        else
            head = mbuf;
    } while (size);
    return head;
}
