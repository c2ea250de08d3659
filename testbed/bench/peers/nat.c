/* A NAT on DPDK, the peer of `lateen bench nat`.
 *
 * It has Lateen's endpoint-independent mapping, paired addresses, TCP phases and ageing, for TCP
 * and UDP. It drops what the benchmark never sends: ICMP, fragments and hairpins.
 * PUBLIC_FIRST and PUBLIC_COUNT are given to the compiler, as Lateen folds its settings in.
 */
#include "common.h"

struct session {
    struct age age;
    uint8_t protocol;
    uint16_t inside_port, public_port, remote_port;
    uint32_t inside, public, remote;
} __rte_aligned(32);

static struct rte_hash *flows;    /* Either direction's five-tuple to its session. */
static struct rte_hash *mappings; /* An inside endpoint to its public port and session count. */
static struct session *sessions;
static struct free_slots slots;
static uint64_t taken_ports[PUBLIC_COUNT][2][PORT_WORDS];

static inline bool is_inside(uint32_t address)
{
    return (address >> 24 == 10) | (address >> 20 == 0xac1) | (address >> 16 == 0xc0a8);
}

static inline struct flow request_of(const struct session *s)
{
    return make_flow(s->inside, s->remote, s->inside_port, s->remote_port, s->protocol);
}

static inline struct flow reply_of(const struct session *s)
{
    return make_flow(s->remote, s->public, s->remote_port, s->public_port, s->protocol);
}

static inline uint64_t *ports_of(const struct session *s)
{
    return taken_ports[rte_be_to_cpu_32(s->public) - PUBLIC_FIRST][s->protocol == IPPROTO_TCP];
}

/* A mapping's value is its count of sessions above its 16-bit public port. */
static void release_mapping(const struct session *s)
{
    struct flow endpoint = make_flow(s->inside, 0, s->inside_port, 0, s->protocol);
    void *mapping;
    if (rte_hash_lookup_data(mappings, &endpoint, &mapping) < 0)
        return;
    if ((uintptr_t)mapping >> 16 > 1) {
        rte_hash_add_key_data(mappings, &endpoint, (char *)mapping - 0x10000);
        return;
    }
    release_port(ports_of(s), rte_be_to_cpu_16(s->public_port));
    rte_hash_del_key(mappings, &endpoint);
}

static bool hold_mapping(struct session *s)
{
    struct flow endpoint = make_flow(s->inside, 0, s->inside_port, 0, s->protocol);
    uint32_t hash = hash_flow(&endpoint);
    void *mapping;
    if (rte_hash_lookup_with_hash_data(mappings, &endpoint, hash, &mapping) < 0) {
        uint16_t port = take_port(ports_of(s), rte_be_to_cpu_16(s->inside_port));
        if (!port)
            return false;
        mapping = (void *)(uintptr_t)rte_cpu_to_be_16(port);
    }
    s->public_port = (uintptr_t)mapping;
    return rte_hash_add_key_with_hash_data(mappings, &endpoint, hash, (char *)mapping + 0x10000) == 0;
}

static void close_session(struct session *s)
{
    struct flow request = request_of(s), reply = reply_of(s);
    rte_hash_del_key(flows, &request);
    rte_hash_del_key(flows, &reply);
    release_mapping(s);
    s->age.timeout = 0;
    slots.stack[slots.count++] = s - sessions;
}

static __rte_noinline struct session *open_session(const struct parsed *packet)
{
    struct flow request = flow_of(packet);
    void *earlier_in_burst;
    if (rte_hash_lookup_with_hash_data(flows, &request, hash_flow(&request), &earlier_in_burst) >= 0)
        return earlier_in_burst;
    int64_t slot = take_slot(&slots);
    if (slot < 0)
        return NULL;
    struct session *s = &sessions[slot];
    uint32_t home = (uint64_t)(packet->ip->src_addr * 2654435761u) * PUBLIC_COUNT >> 32;
    *s = (struct session){
        .protocol = packet->ip->next_proto_id, .public = rte_cpu_to_be_32(PUBLIC_FIRST + home),
        .inside = packet->ip->src_addr, .inside_port = packet->transport->src_port,
        .remote = packet->ip->dst_addr, .remote_port = packet->transport->dst_port};
    if (!hold_mapping(s)) {
        slots.stack[slots.count++] = slot;
        return NULL;
    }
    struct flow reply = reply_of(s);
    s->age.timeout = UDP_TIMEOUT;
    if (rte_hash_add_key_with_hash_data(flows, &request, hash_flow(&request), s) ||
        rte_hash_add_key_with_hash_data(flows, &reply, hash_flow(&reply), s)) {
        close_session(s);
        return NULL;
    }
    return s;
}

static inline void translate(const struct parsed *packet, const struct session *s, bool inbound)
{
    uint32_t old_address, new_address;
    uint16_t old_port, new_port;
    if (inbound) {
        old_address = packet->ip->dst_addr, old_port = packet->transport->dst_port;
        packet->ip->dst_addr = new_address = s->inside;
        packet->transport->dst_port = new_port = s->inside_port;
    } else {
        old_address = packet->ip->src_addr, old_port = packet->transport->src_port;
        packet->ip->src_addr = new_address = s->public;
        packet->transport->src_port = new_port = s->public_port;
    }
    adjust_checksums(packet, (uint64_t)~old_address + new_address, (uint16_t)~old_port + new_port);
}

static inline void classify(struct descriptor *descriptor, const struct parsed *packet,
                            enum kind kind, struct work *work)
{
    uint32_t src = rte_be_to_cpu_32(packet->ip->src_addr);
    uint32_t dst = rte_be_to_cpu_32(packet->ip->dst_addr);
    bool inbound = dst - PUBLIC_FIRST < PUBLIC_COUNT;
    if (!inbound && unlikely(!is_inside(src) || is_inside(dst) || dst >> 28 == 14 || !~dst))
        return;
    if (unlikely(kind == OTHER || (inbound && is_inside(src))))
        descriptor->verdict = DROP;
    else
        add_work(work, descriptor, packet, inbound);
}

#include "loop.h"

int peer_start(int64_t capacity)
{
    int socket = start_dpdk(400 * capacity + (16 << 20));
    if (socket < 0)
        return -1;
    flows = make_table("flows", 2 * capacity, socket);
    mappings = make_table("mappings", capacity, socket);
    sessions = rte_zmalloc_socket(NULL, capacity * sizeof *sessions, RTE_CACHE_LINE_SIZE, socket);
    slots = (struct free_slots){.stack = calloc(capacity, sizeof(uint32_t)), .capacity = capacity};
    return flows && mappings && sessions && slots.stack ? 0 : -1;
}
