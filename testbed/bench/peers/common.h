/* What the DPDK peers share: the packet descriptor, parsing, checksums, ageing and memory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <rte_byteorder.h>
#include <rte_eal.h>
#include <rte_ether.h>
#include <rte_hash.h>
#include <rte_hash_crc.h>
#include <rte_ip.h>
#include <rte_malloc.h>
#include <rte_prefetch.h>
#include <rte_tcp.h>
#include <rte_udp.h>

#define BURST RTE_HASH_LOOKUP_BULK_MAX
#define HUGE_PAGE (2ul << 20)
#define SECOND 1000000000ll

/* As dataplane/ports/batch.py: lighter than an rte_mbuf, and the same that Lateen is given. */
struct descriptor {
    uint8_t *data;
    int64_t time;
    uint32_t captured, wire;
    uint16_t link, verdict;
    uint16_t ingress, way;
};

enum verdict { FORWARD, DROP };

enum kind { NOT_IP, TCP_OR_UDP, OTHER };

/* RFC 1624, with `delta` the sum of each new word and each old word's complement. */
static inline uint16_t adjust(uint16_t checksum, uint64_t delta)
{
    uint64_t sum = (uint16_t)~checksum + delta;
    sum = (sum & 0xffffffff) + (sum >> 32);
    sum = (sum & 0xffff) + (sum >> 16);
    sum = (sum & 0xffff) + (sum >> 16);
    return ~(sum + (sum >> 16));
}

/* No branch on the protocol, since a mix of TCP and UDP cannot be predicted. */
static inline void adjust_transport(struct rte_tcp_hdr *transport, uint8_t protocol, uint64_t delta)
{
    bool is_udp = protocol == IPPROTO_UDP;
    uint16_t *field = (uint16_t *)transport + 8 - 5 * is_udp;
    uint16_t old = *field, new = adjust(old, delta);
    if (unlikely(RTE_MIN(old, new) == 0) && is_udp)
        new = old ? 0xffff : 0;
    *field = new;
}

static const uint32_t transport_size[256] = {[IPPROTO_TCP] = 20, [IPPROTO_UDP] = 8};

#if IPV6
#include "ipv6.h"
#else
#include "ipv4.h"
#endif

static uint32_t hash_callback(const void *key, uint32_t length, uint32_t seed)
{
    (void)length, (void)seed;
    return hash_flow(key);
}

/* The packets of a burst that need a session. */
struct work {
    struct item {
        struct parsed packet;
        struct descriptor *descriptor;
        bool is_reply;
    } items[BURST];
    struct flow keys[BURST];
    const void *key_pointers[BURST];
    hash_sig_t hashes[BURST];
    uint64_t count;
};

static inline void add_work(struct work *work, struct descriptor *descriptor,
                            const struct parsed *packet, bool is_reply)
{
    uint64_t place = work->count;
    struct flow key = work->keys[place] = flow_of(packet);
    work->key_pointers[place] = &work->keys[place];
    work->hashes[place] = hash_flow(&key);
    work->items[place] = (struct item){*packet, descriptor, is_reply};
    work->count = place + 1;
}

/* The same phases and default timeouts, in seconds, as Lateen's TcpPhase and NAT. */
enum { SEEN = 1, BOTH_SEEN = 3, FIN = 4, BOTH_FINS = 12, RESET = 16 };
enum { UDP_TIMEOUT = 300, TCP_ESTABLISHED_TIMEOUT = 7440, TCP_TRANSITORY_TIMEOUT = 240 };

struct age {
    int64_t seen;
    uint16_t timeout; /* 0 in a free slot. */
    uint8_t phase;
} __rte_packed;

static inline void refresh(struct age *age, const struct parsed *packet, bool reverse, int64_t now)
{
    age->seen = now;
    uint8_t if_tcp = -(protocol_of(packet) == IPPROTO_TCP), phase = age->phase;
    uint8_t flags = packet->transport->tcp_flags & if_tcp;
    uint8_t events = RTE_TCP_SYN_FLAG | RTE_TCP_FIN_FLAG | RTE_TCP_RST_FLAG;
    if (likely(((phase ^ (BOTH_SEEN & if_tcp)) | (flags & events)) == 0))
        return;
    if (flags & RTE_TCP_RST_FLAG) {
        phase |= RESET;
    } else {
        if (!(flags & RTE_TCP_SYN_FLAG))
            phase = phase || reverse ? phase : BOTH_SEEN;
        else if ((phase & RESET) || (phase & BOTH_FINS) == BOTH_FINS)
            phase = 0;
        phase = (phase & ~RESET) | (SEEN | (flags & RTE_TCP_FIN_FLAG ? FIN : 0)) << reverse;
    }
    bool established = (phase & (BOTH_SEEN | RESET)) == BOTH_SEEN && (phase & BOTH_FINS) != BOTH_FINS;
    age->phase = phase;
    age->timeout = established ? TCP_ESTABLISHED_TIMEOUT : TCP_TRANSITORY_TIMEOUT;
}

static inline bool has_expired(const struct age *age, int64_t now)
{
    return age->timeout && now - age->seen >= age->timeout * SECOND;
}

/* DPDK's own memory is in small pages under --no-huge, so the tables go in a heap of transparent
 * huge pages, as Lateen's do. Returns the heap's socket id, or -1. */
static int start_dpdk(size_t heap_size)
{
    char *arguments[] = {"peer", "--no-huge", "--no-pci", "--no-shconf", "--no-telemetry",
                         "-m", "64", "--log-level", "error"};
    if (rte_eal_init(RTE_DIM(arguments), arguments) < 0)
        return -1;
    heap_size = RTE_ALIGN_CEIL(heap_size, HUGE_PAGE);
    void *heap = aligned_alloc(HUGE_PAGE, heap_size);
    if (!heap)
        return -1;
    madvise(heap, heap_size, MADV_HUGEPAGE);
    memset(heap, 0, heap_size); /* Page faults are not timed, for either contender. */
    if (rte_malloc_heap_create("tables") ||
        rte_malloc_heap_memory_add("tables", heap, heap_size, NULL, 0, HUGE_PAGE))
        return -1;
    return rte_malloc_heap_get_socket("tables");
}

static struct rte_hash *make_table(const char *name, uint32_t entries, int socket)
{
    /* Cuckoo hashing needs some slack to be sure of a place. */
    struct rte_hash_parameters parameters = {
        .name = name, .entries = entries + entries / 8 + 64, .key_len = sizeof(struct flow),
        .hash_func = hash_callback, .socket_id = socket};
    return rte_hash_create(&parameters);
}

struct free_slots {
    uint32_t *stack, count, used, capacity;
};

static inline int64_t take_slot(struct free_slots *slots)
{
    if (slots->count)
        return slots->stack[--slots->count];
    return slots->used < slots->capacity ? (int64_t)slots->used++ : -1;
}

#define PORT_WORDS (65536 / 64)

static uint16_t take_port(uint64_t *taken, uint16_t port)
{
    for (uint32_t step = 0; step < PORT_WORDS && taken[port / 64] >> port % 64 & 1; step++) {
        uint32_t word = 16 + (port / 64 + 1) % (PORT_WORDS - 16);
        port = 64 * word + (~taken[word] ? __builtin_ctzll(~taken[word]) : 0);
    }
    if (taken[port / 64] >> port % 64 & 1)
        return 0;
    taken[port / 64] |= 1ull << port % 64;
    return port;
}

static inline void release_port(uint64_t *taken, uint16_t port)
{
    taken[port / 64] &= ~(1ull << port % 64);
}
