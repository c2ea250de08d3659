/* The peers' main loop. Include it after the tables and functions that it uses. */
#pragma once

#include <time.h>

#include "ports.h"

static uint32_t sweep_position;

static inline void gather_work(struct descriptor *burst, uint32_t count, struct work *work)
{
    for (uint32_t i = 0; i < count; i++) {
        if (i + 8 < count)
            rte_prefetch0(burst[i + 8].data);
        burst[i].verdict = FORWARD;
        struct parsed packet;
        enum kind kind = parse(&burst[i], &packet);
        if (likely(kind != NOT_IP))
            classify(&burst[i], &packet, kind, work);
    }
}

static inline void process_burst(struct descriptor *burst, uint32_t count, int64_t now)
{
    struct work work;
    work.count = 0;
    gather_work(burst, count, &work);
    if (unlikely(!work.count))
        return;

    uint64_t hits = 0;
    void *found[BURST];
    rte_hash_lookup_with_hash_bulk_data(flows, work.key_pointers, work.hashes, work.count, &hits, found);
    for (uint64_t rest = hits; rest; rest &= rest - 1)
        rte_prefetch0(found[__builtin_ctzll(rest)]);

    for (uint64_t i = 0; i < work.count; i++) {
        struct session *s = found[i];
        const struct item *item = &work.items[i];
        if (unlikely(!(hits >> i & 1)) && (item->is_reply || !(s = open_session(&item->packet)))) {
            item->descriptor->verdict = DROP;
            continue;
        }
        refresh(&s->age, &item->packet, item->is_reply, now);
        translate(&item->packet, s, item->is_reply);
    }
}

/* The clock is read once a burst, and one session is checked for expiry each burst. */
void peer_process(struct descriptor *descriptors, int64_t count, int64_t time_shift)
{
    for (int64_t first = 0; first < count; first += BURST) {
        int64_t now = descriptors[first].time + time_shift;
        process_burst(descriptors + first, RTE_MIN(count - first, BURST), now);
        sweep_position = sweep_position + 1 < slots.used ? sweep_position + 1 : 0;
        if (unlikely(has_expired(&sessions[sweep_position].age, now)))
            close_session(&sessions[sweep_position]);
    }
}

/* A bump in the wire between two devices. It returns only if they cannot be opened. */
void peer_forward(const char *first, const char *second)
{
    struct rte_mempool *pool = make_pool("mbufs", 8191, SOCKET_ID_ANY);
    int ports[] = {open_port(first, pool), open_port(second, pool)};
    for (int side = 0; ports[0] >= 0 && ports[1] >= 0; side ^= 1) {
        struct rte_mbuf *mbufs[BURST];
        struct descriptor burst[BURST];
        struct timespec now;
        uint16_t count = rte_eth_rx_burst(ports[side], 0, mbufs, BURST), kept = 0;
        if (!count)
            continue;
        for (uint16_t i = 0; i < count; i++) {
            burst[i].data = rte_pktmbuf_mtod(mbufs[i], uint8_t *);
            burst[i].captured = mbufs[i]->data_len;
        }
        clock_gettime(CLOCK_MONOTONIC, &now);
        burst[0].time = now.tv_sec * SECOND + now.tv_nsec;
        peer_process(burst, count, 0);
        for (uint16_t i = 0; i < count; i++) {
            if (likely(burst[i].verdict == FORWARD))
                mbufs[kept++] = mbufs[i];
            else
                rte_pktmbuf_free(mbufs[i]);
        }
        uint16_t sent = rte_eth_tx_burst(ports[!side], 0, mbufs, kept);
        rte_pktmbuf_free_bulk(mbufs + sent, kept - sent);
    }
}
