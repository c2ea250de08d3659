/* As ipv4.h, for IPv6. The settings' addresses are all in 2001:db8::/96. */
#pragma once

typedef struct {
    uint64_t high, low;
} __rte_packed address;

#define PREFIX RTE_BE64(0x20010db800000000)

static inline address address_of(uint32_t number)
{
    return (address){PREFIX, rte_cpu_to_be_64(number)};
}

/* 0 for an address outside the prefix. */
static inline uint32_t number_of(address host)
{
    return host.high == PREFIX && !(uint32_t)host.low ? rte_be_to_cpu_64(host.low) : 0;
}

/* 48 bytes get rte_hash's vector compare. */
struct flow {
    address src, dst;
    uint64_t ports_and_protocol, padding;
};

struct parsed {
    struct rte_ipv6_hdr *ip;
    struct rte_tcp_hdr *transport;
};

static inline uint8_t protocol_of(const struct parsed *packet)
{
    return packet->ip->proto;
}

static inline address src_of(const struct parsed *packet)
{
    return *(address *)&packet->ip->src_addr;
}

static inline address dst_of(const struct parsed *packet)
{
    return *(address *)&packet->ip->dst_addr;
}

static inline struct flow make_flow(address src, address dst, uint16_t src_port, uint16_t dst_port,
                                    uint8_t protocol)
{
    return (struct flow){src, dst, src_port | (uint64_t)dst_port << 16 | (uint64_t)protocol << 32, 0};
}

static inline struct flow flow_of(const struct parsed *packet)
{
    return make_flow(src_of(packet), dst_of(packet), packet->transport->src_port,
                     packet->transport->dst_port, protocol_of(packet));
}

static inline uint32_t hash_flow(const struct flow *flow)
{
    uint32_t hash = rte_hash_crc_8byte(flow->src.low, rte_hash_crc_8byte(flow->src.high, 0));
    hash = rte_hash_crc_8byte(flow->dst.low, rte_hash_crc_8byte(flow->dst.high, hash));
    return rte_hash_crc_8byte(flow->ports_and_protocol, hash);
}

/* Untagged, and with no extension header: all that the benchmark sends. */
static inline enum kind parse(const struct descriptor *descriptor, struct parsed *packet)
{
    uint32_t headers = sizeof(struct rte_ether_hdr) + sizeof(struct rte_ipv6_hdr);
    struct rte_ether_hdr *ethernet = (void *)descriptor->data;
    if (unlikely(descriptor->captured < headers ||
                 ethernet->ether_type != RTE_BE16(RTE_ETHER_TYPE_IPV6)))
        return NOT_IP;
    struct rte_ipv6_hdr *ip = packet->ip = (void *)(ethernet + 1);
    uint32_t needed = transport_size[ip->proto];
    packet->transport = (void *)(ip + 1);
    if (unlikely(*(uint8_t *)ip >> 4 != 6 || !needed || rte_be_to_cpu_16(ip->payload_len) < needed ||
                 descriptor->captured < headers + needed))
        return OTHER;
    return TCP_OR_UDP;
}

static inline void adjust_checksums(const struct parsed *packet, uint64_t addresses, uint64_t ports)
{
    adjust_transport(packet->transport, protocol_of(packet), addresses + ports);
}

static inline uint64_t set_addresses(const struct parsed *packet, address src, address dst)
{
    address old_src = src_of(packet), old_dst = dst_of(packet);
    *(address *)&packet->ip->src_addr = src, *(address *)&packet->ip->dst_addr = dst;
    unsigned __int128 sum = (unsigned __int128)~old_src.high + ~old_src.low + ~old_dst.high +
                            ~old_dst.low + src.high + src.low + dst.high + dst.low;
    return (uint64_t)(uint32_t)sum + ((uint64_t)sum >> 32) + (uint64_t)(sum >> 64);
}
