/* A load balancer with full NAT on DPDK, the peer of `lateen bench natlb`.
 *
 * It has Lateen's Maglev choice, ports for each backend and source, TCP phases and ageing, for a
 * TCP and a UDP service on one VIP. It drops what the benchmark never sends, ICMP and fragments,
 * and its backends never go down. The compiler is given IPV6, VIP, PORT, BACKEND_FIRST,
 * BACKEND_COUNT, BACKEND_PORT, SOURCE_FIRST and SOURCE_COUNT, as Lateen folds its settings in.
 */
#include "common.h"

#define MAGLEV_SIZE 16381

struct session {
    struct age age;
    uint8_t protocol;
    uint16_t client_port, source_port, backend_port;
    address client, source, backend;
} __rte_aligned(32);

static struct rte_hash *flows; /* Either direction's five-tuple to its session. */
static struct session *sessions;
static struct free_slots slots;
static uint8_t maglev[MAGLEV_SIZE];
static uint64_t taken_ports[BACKEND_COUNT][SOURCE_COUNT][2][PORT_WORDS];

static inline struct flow request_of(const struct session *s)
{
    return make_flow(s->client, address_of(VIP), s->client_port, RTE_BE16(PORT), s->protocol);
}

static inline struct flow reply_of(const struct session *s)
{
    return make_flow(s->backend, s->source, s->backend_port, s->source_port, s->protocol);
}

static inline uint64_t *ports_of(const struct session *s)
{
    uint32_t backend = number_of(s->backend) - BACKEND_FIRST;
    uint32_t source = number_of(s->source) - SOURCE_FIRST;
    return taken_ports[backend][source][s->protocol == IPPROTO_TCP];
}

static void close_session(struct session *s)
{
    struct flow request = request_of(s), reply = reply_of(s);
    rte_hash_del_key(flows, &request);
    rte_hash_del_key(flows, &reply);
    release_port(ports_of(s), rte_be_to_cpu_16(s->source_port));
    s->age.timeout = 0;
    slots.stack[slots.count++] = s - sessions;
}

static __rte_noinline struct session *open_session(const struct parsed *packet)
{
    struct flow request = flow_of(packet);
    uint32_t hash = hash_flow(&request);
    void *earlier_in_burst;
    if (rte_hash_lookup_with_hash_data(flows, &request, hash, &earlier_in_burst) >= 0)
        return earlier_in_burst;
    int64_t slot = take_slot(&slots);
    if (slot < 0)
        return NULL;
    struct session *s = &sessions[slot];
    *s = (struct session){
        .protocol = protocol_of(packet), .backend_port = RTE_BE16(BACKEND_PORT),
        .client = src_of(packet), .client_port = packet->transport->src_port,
        .backend = address_of(BACKEND_FIRST + maglev[(uint64_t)hash * MAGLEV_SIZE >> 32])};
    uint32_t preferred = (uint64_t)(number_of(s->client) * 2654435761u) * SOURCE_COUNT >> 32;
    for (uint32_t attempt = 0; attempt < SOURCE_COUNT && !s->source_port; attempt++) {
        s->source = address_of(SOURCE_FIRST + (preferred + attempt) % SOURCE_COUNT);
        s->source_port = rte_cpu_to_be_16(take_port(ports_of(s), rte_be_to_cpu_16(s->client_port)));
    }
    struct flow reply = reply_of(s);
    s->age.timeout = UDP_TIMEOUT;
    if (!s->source_port || rte_hash_add_key_with_hash_data(flows, &request, hash, s) ||
        rte_hash_add_key_with_hash_data(flows, &reply, hash_flow(&reply), s)) {
        close_session(s);
        return NULL;
    }
    return s;
}

/* Both ports are one store. */
static inline void translate(const struct parsed *packet, const struct session *s, bool is_reply)
{
    uint32_t *ports = (uint32_t *)packet->transport, old_ports = *ports, new_ports;
    uint64_t delta;
    if (is_reply) {
        delta = set_addresses(packet, address_of(VIP), s->client);
        new_ports = RTE_BE16(PORT) | (uint32_t)s->client_port << 16;
    } else {
        delta = set_addresses(packet, s->source, s->backend);
        new_ports = s->source_port | (uint32_t)s->backend_port << 16;
    }
    *ports = new_ports;
    adjust_checksums(packet, delta, (uint64_t)~old_ports + new_ports);
}

static inline void classify(struct descriptor *descriptor, const struct parsed *packet,
                            enum kind kind, struct work *work)
{
    uint32_t dst = number_of(dst_of(packet));
    bool is_reply = dst - SOURCE_FIRST < SOURCE_COUNT;
    if (!is_reply && unlikely(dst != VIP))
        return;
    if (unlikely(kind == OTHER))
        descriptor->verdict = DROP;
    else if (is_reply || likely(packet->transport->dst_port == RTE_BE16(PORT)))
        add_work(work, descriptor, packet, is_reply);
}

#include "loop.h"

static void fill_maglev(void)
{
    static bool filled[MAGLEV_SIZE];
    uint32_t next[BACKEND_COUNT];
    for (uint32_t backend = 0; backend < BACKEND_COUNT; backend++)
        next[backend] = rte_hash_crc_4byte(backend, 1) % MAGLEV_SIZE;
    for (uint32_t turn = 0; turn < MAGLEV_SIZE; turn++) {
        uint32_t backend = turn % BACKEND_COUNT;
        uint32_t skip = rte_hash_crc_4byte(backend, 2) % (MAGLEV_SIZE - 1) + 1;
        while (filled[next[backend]])
            next[backend] = (next[backend] + skip) % MAGLEV_SIZE;
        filled[next[backend]] = true;
        maglev[next[backend]] = backend;
    }
}

int peer_start(int64_t capacity)
{
    int socket = start_dpdk((IPV6 ? 500 : 300) * capacity + (16 << 20));
    if (socket < 0)
        return -1;
    fill_maglev();
    flows = make_table("flows", 2 * capacity, socket);
    sessions = rte_zmalloc_socket(NULL, capacity * sizeof *sessions, RTE_CACHE_LINE_SIZE, socket);
    slots = (struct free_slots){.stack = calloc(capacity, sizeof(uint32_t)), .capacity = capacity};
    return flows && sessions && slots.stack ? 0 : -1;
}
