/* The peers' main loop. Include it after the tables and functions that it uses. */
#pragma once

static uint32_t sweep_position;

static inline void gather_work(struct descriptor *burst, uint32_t count, struct work *work)
{
    for (uint32_t i = 0; i < count; i++) {
        if (i + 8 < count)
            rte_prefetch0(burst[i + 8].data);
        burst[i].verdict = FORWARD;
        struct parsed packet;
        enum kind kind = parse(&burst[i], &packet);
        if (likely(kind != NOT_IPV4))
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
