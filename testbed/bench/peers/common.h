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
    uint32_t origin;
};

enum verdict { FORWARD, DROP };

/* In network byte order, so that nothing is swapped. 16 bytes get rte_hash's vector compare. */
struct flow {
    uint64_t addresses;
    uint64_t ports_and_protocol;
};

struct parsed {
    struct rte_ipv4_hdr *ip;
    struct rte_tcp_hdr *transport; /* For UDP, only its ports are used through this type. */
};

static inline struct flow make_flow(uint32_t src, uint32_t dst, uint16_t src_port,
                                    uint16_t dst_port, uint8_t protocol)
{
    return (struct flow){src | (uint64_t)dst << 32,
                         src_port | (uint64_t)dst_port << 16 | (uint64_t)protocol << 32};
}

static inline struct flow flow_of(const struct parsed *packet)
{
    return make_flow(packet->ip->src_addr, packet->ip->dst_addr, packet->transport->src_port,
                     packet->transport->dst_port, packet->ip->next_proto_id);
}

static inline uint32_t hash_flow(const struct flow *flow)
{
    return rte_hash_crc_8byte(flow->ports_and_protocol, rte_hash_crc_8byte(flow->addresses, 0));
}

static uint32_t hash_callback(const void *key, uint32_t length, uint32_t seed)
{
    (void)length, (void)seed;
    return hash_flow(key);
}

enum kind { NOT_IPV4, TCP_OR_UDP, OTHER };

/* Ethernet with any VLAN tags, IPv4 with options, and the same length checks as Lateen makes. */
static inline enum kind parse(const struct descriptor *descriptor, struct parsed *packet)
{
    uint32_t offset = sizeof(struct rte_ether_hdr), captured = descriptor->captured;
    if (unlikely(captured < offset + sizeof(struct rte_ipv4_hdr)))
        return NOT_IPV4;
    uint16_t type = ((struct rte_ether_hdr *)descriptor->data)->ether_type;
    while (unlikely(type != RTE_BE16(RTE_ETHER_TYPE_IPV4))) {
        if (type != RTE_BE16(RTE_ETHER_TYPE_VLAN) && type != RTE_BE16(RTE_ETHER_TYPE_QINQ))
            return NOT_IPV4;
        type = ((struct rte_vlan_hdr *)(descriptor->data + offset))->eth_proto;
        offset += sizeof(struct rte_vlan_hdr);
        if (captured < offset + sizeof(struct rte_ipv4_hdr))
            return NOT_IPV4;
    }
    struct rte_ipv4_hdr *ip = packet->ip = (void *)(descriptor->data + offset);
    uint32_t header = rte_ipv4_hdr_len(ip), protocol = ip->next_proto_id;
    static const uint32_t transport_size[256] = {[IPPROTO_TCP] = 20, [IPPROTO_UDP] = 8};
    uint32_t needed = header + transport_size[protocol];
    packet->transport = (void *)((uint8_t *)ip + header);
    if (unlikely(ip->version_ihl < 0x45 || ip->version_ihl > 0x4f || needed == header ||
                 (ip->fragment_offset & RTE_BE16(0x3fff)) ||
                 rte_be_to_cpu_16(ip->total_length) < needed || captured < offset + needed))
        return OTHER;
    return TCP_OR_UDP;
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

/* RFC 1624, with `delta` the sum of each new word and each old word's complement. */
static inline uint16_t adjust(uint16_t checksum, uint64_t delta)
{
    uint64_t sum = (uint16_t)~checksum + delta;
    sum = (sum & 0xffffffff) + (sum >> 32);
    sum = (sum & 0xffff) + (sum >> 16);
    sum = (sum & 0xffff) + (sum >> 16);
    return ~(sum + (sum >> 16));
}

static inline void adjust_checksums(const struct parsed *packet, uint64_t addresses, uint64_t ports)
{
    packet->ip->hdr_checksum = adjust(packet->ip->hdr_checksum, addresses);
    /* No branch on the protocol, since a mix of TCP and UDP cannot be predicted. */
    bool is_udp = packet->ip->next_proto_id == IPPROTO_UDP;
    uint16_t *field = (uint16_t *)packet->transport + 8 - 5 * is_udp;
    uint16_t old = *field, new = adjust(old, addresses + ports);
    if (unlikely(RTE_MIN(old, new) == 0) && is_udp)
        new = old ? 0xffff : 0;
    *field = new;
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
    uint8_t if_tcp = -(packet->ip->next_proto_id == IPPROTO_TCP), phase = age->phase;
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
