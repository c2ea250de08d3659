/* The fast path of a NAT or of a DNAT load balancer, as one would write it for XDP in C.
 *
 * A control plane fills `flows`, with an entry for each direction. Packets that miss, or that open
 * or close a connection, go to it. OURS is the public address or the VIP. A packet that is
 * addressed to it gets another destination, and any other packet another source.
 */

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

enum { XDP_DROP = 1, XDP_PASS = 2, TCP = 6, UDP = 17, FIN_SYN_RST = 7 };

struct xdp_md { u32 data, data_end, data_meta, ingress_ifindex; };
struct ipv4 {
    u8 version_ihl, tos;
    u16 length, id, fragment;
    u8 ttl, protocol;
    u16 checksum;
    u32 src, dst;
};
struct key { u32 src, dst; u16 src_port, dst_port; u32 protocol; };
struct flow { u64 seen; u32 address; u16 port, unused; };
struct counts { u64 packets, bytes; };

extern char flows, counts;
static void *(*const lookup)(void *map, const void *key) = (void *)1;
static long (*const redirect)(u32 index, u64 flags) = (void *)23;
static u64 (*const coarse_time)(void) = (void *)160;

#define INLINE static inline __attribute__((always_inline))
#define BIG16 __builtin_bswap16

/* RFC 1624. `change` has the complement of what goes, plus what comes. */
INLINE u16 adjusted(u16 checksum, u64 change)
{
    u64 sum = (u16)~checksum + change;
    sum = (sum & 0xffff) + (sum >> 16);
    sum = (sum & 0xffff) + (sum >> 16);
    return ~(sum + (sum >> 16));
}

INLINE void rewrite(struct ipv4 *ip, u32 *address, u16 *port, const struct flow *flow)
{
    u16 *transport = (u16 *)(ip + 1);
    u64 change = (u64)(u32)~*address + flow->address;

    ip->checksum = adjusted(ip->checksum, change);
    change += (u16)~*port + flow->port;
    *address = flow->address;
    *port = flow->port;
    if (ip->protocol == TCP)
        transport[8] = adjusted(transport[8], change);
    else if (transport[3])
        transport[3] = adjusted(transport[3], change) ?: 0xffff;
}

int translate(struct xdp_md *context)
{
    u8 *frame = (u8 *)(long)context->data, *end = (u8 *)(long)context->data_end;
    struct ipv4 *ip = (struct ipv4 *)(frame + 14);
    u16 *ports = (u16 *)(ip + 1);

    if (frame + 54 > end || *(u16 *)(frame + 12) != BIG16(0x0800) || ip->version_ihl != 0x45)
        return XDP_PASS;
    if (ip->fragment & BIG16(0x3fff) || (ip->protocol != TCP && ip->protocol != UDP))
        return XDP_PASS;
    if (ip->protocol == TCP && frame[47] & FIN_SYN_RST)
        return XDP_PASS;

    struct key key = { ip->src, ip->dst, ports[0], ports[1], ip->protocol };
    struct flow *flow = lookup(&flows, &key);
    if (!flow)
        return XDP_PASS;
    flow->seen = coarse_time();
    if (ip->dst == __builtin_bswap32(OURS))
        rewrite(ip, &ip->dst, &ports[1], flow);
    else
        rewrite(ip, &ip->src, &ports[0], flow);

    u32 zero = 0;
    struct counts *own = lookup(&counts, &zero);
    if (!own)
        return XDP_DROP;
    own->packets++;
    own->bytes += end - frame;
    return redirect(context->ingress_ifindex ^ 3, 0);
}
