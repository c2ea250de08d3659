/* The peers' IPv4: addresses, keys, parsing and checksums. */
#pragma once

typedef uint32_t address;

static inline address address_of(uint32_t number)
{
    return rte_cpu_to_be_32(number);
}

static inline uint32_t number_of(address host)
{
    return rte_be_to_cpu_32(host);
}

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

static inline uint8_t protocol_of(const struct parsed *packet)
{
    return packet->ip->next_proto_id;
}

static inline address src_of(const struct parsed *packet)
{
    return packet->ip->src_addr;
}

static inline address dst_of(const struct parsed *packet)
{
    return packet->ip->dst_addr;
}

/* Ethernet with any VLAN tags, IPv4 with options, and the same length checks as Lateen makes. */
static inline enum kind parse(const struct descriptor *descriptor, struct parsed *packet)
{
    uint32_t offset = sizeof(struct rte_ether_hdr), captured = descriptor->captured;
    if (unlikely(captured < offset + sizeof(struct rte_ipv4_hdr)))
        return NOT_IP;
    uint16_t type = ((struct rte_ether_hdr *)descriptor->data)->ether_type;
    while (unlikely(type != RTE_BE16(RTE_ETHER_TYPE_IPV4))) {
        if (type != RTE_BE16(RTE_ETHER_TYPE_VLAN) && type != RTE_BE16(RTE_ETHER_TYPE_QINQ))
            return NOT_IP;
        type = ((struct rte_vlan_hdr *)(descriptor->data + offset))->eth_proto;
        offset += sizeof(struct rte_vlan_hdr);
        if (captured < offset + sizeof(struct rte_ipv4_hdr))
            return NOT_IP;
    }
    struct rte_ipv4_hdr *ip = packet->ip = (void *)(descriptor->data + offset);
    uint32_t header = rte_ipv4_hdr_len(ip), protocol = ip->next_proto_id;
    uint32_t needed = header + transport_size[protocol];
    packet->transport = (void *)((uint8_t *)ip + header);
    if (unlikely(ip->version_ihl < 0x45 || ip->version_ihl > 0x4f || needed == header ||
                 (ip->fragment_offset & RTE_BE16(0x3fff)) ||
                 rte_be_to_cpu_16(ip->total_length) < needed || captured < offset + needed))
        return OTHER;
    return TCP_OR_UDP;
}

static inline void adjust_checksums(const struct parsed *packet, uint64_t addresses, uint64_t ports)
{
    packet->ip->hdr_checksum = adjust(packet->ip->hdr_checksum, addresses);
    adjust_transport(packet->transport, protocol_of(packet), addresses + ports);
}

/* Both addresses are one store. Return what to add to a checksum. */
static inline uint64_t set_addresses(const struct parsed *packet, address src, address dst)
{
    uint64_t *both = (void *)((char *)packet->ip + offsetof(struct rte_ipv4_hdr, src_addr));
    uint64_t old = *both;
    *both = src | (uint64_t)dst << 32;
    return (uint64_t)(uint32_t)~old + (~old >> 32) + src + dst;
}
