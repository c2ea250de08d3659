/* Fields: where they are in a frame, and in DOCA Flow's structures. */
#include <netinet/in.h>
#include <stddef.h>

#include "driver.h"

enum { ETHERNET = 1, IP = 14, ACK = 0x10, EVENTS_AND_ACK = 0x17 };

#define AT(member) offsetof(struct doca_flow_header_format, member)

/* Ports are from the transport header. Both sides are big-endian. */
static const struct {
	unsigned in_frame, size, in_format;
} places[HEADER_FIELDS] = {
	[FIELD_DST_MAC] = {0, 6, AT(eth.dst_mac)},
	[FIELD_SRC_MAC] = {6, 6, AT(eth.src_mac)},
	[FIELD_IPV4_TOS] = {IP + 1, 1, AT(ip4.dscp_ecn)},
	[FIELD_IPV4_TTL] = {IP + 8, 1, AT(ip4.ttl)},
	[FIELD_IPV4_SRC] = {IP + 12, 4, AT(ip4.src_ip)},
	[FIELD_IPV4_DST] = {IP + 16, 4, AT(ip4.dst_ip)},
	[FIELD_IPV6_CLASS] = {IP, 1, AT(ip6.traffic_class)},
	[FIELD_IPV6_HOPS] = {IP + 7, 1, AT(ip6.hop_limit)},
	[FIELD_IPV6_SRC_HIGH] = {IP + 8, 8, AT(ip6.src_ip[0])},
	[FIELD_IPV6_SRC_LOW] = {IP + 16, 8, AT(ip6.src_ip[2])},
	[FIELD_IPV6_DST_HIGH] = {IP + 24, 8, AT(ip6.dst_ip[0])},
	[FIELD_IPV6_DST_LOW] = {IP + 32, 8, AT(ip6.dst_ip[2])},
	[FIELD_SRC_PORT] = {0, 2, AT(tcp.l4_port.src_port)},
	[FIELD_DST_PORT] = {2, 2, AT(tcp.l4_port.dst_port)},
};

_Static_assert(AT(tcp.l4_port) == AT(udp.l4_port), "TCP's ports stand for UDP's");

static word get(const uint8_t *bytes, unsigned size)
{
	return swapped(load((word)bytes, size), size);
}

void put_big_endian(void *bytes, unsigned size, word value)
{
	value = swapped(value, size);
	memcpy(bytes, &value, size);
}

/* False if the switch would not take such a packet. It need not be as strict as the switch is. */
bool flow_of(const struct lateen_host *host, const struct lateen_packet *packet, struct flow *flow)
{
	const uint8_t *frame = packet->data;

	if (packet->link != ETHERNET || packet->captured < IP + 28 || port_for(host, packet) >= PORTS)
		return false;
	word type = get(frame + 12, 2);
	bool ipv6 = type == DOCA_FLOW_ETHER_TYPE_IPV6;
	unsigned protocol = frame[ipv6 ? IP + 6 : IP + 9], transport = IP + (ipv6 ? 40 : 20);
	bool tcp = protocol == IPPROTO_TCP;

	if (!ipv6 && (type != DOCA_FLOW_ETHER_TYPE_IPV4 || frame[IP] != 0x45 || get(frame + IP + 6, 2) & 0x3fff))
		return false;
	if ((!tcp && protocol != IPPROTO_UDP) || packet->captured < transport + (tcp ? 20 : 8))
		return false;
	if (tcp && (frame[transport + 13] & EVENTS_AND_ACK) != ACK)
		return false;
	*flow = (struct flow){.port = port_for(host, packet), .kind = (ipv6 ? KIND_TCP6 : KIND_TCP4) + !tcp};
	for (enum field field = 0; field < HEADER_FIELDS; field++) {
		const uint8_t *start = frame + places[field].in_frame + (field >= FIELD_SRC_PORT) * transport;

		if (host->nf->pipes[flow->kind].matches & BIT(field))
			flow->fields[field] = field == FIELD_IPV6_CLASS ? get(start, 2) >> 4 & 0xff :
									  get(start, places[field].size);
	}
	return true;
}

/* Without values, the fields are all ones, which makes them changeable in a pipe. */
void put_fields(struct doca_flow_header_format *format, word kind, uint32_t which, const word *values)
{
	const uint32_t ports = BIT(FIELD_SRC_PORT) | BIT(FIELD_DST_PORT);

	if (which & ~(ports | BIT(FIELD_DST_MAC) | BIT(FIELD_SRC_MAC)))
		format->l3_type = is_ipv6(kind) ? DOCA_FLOW_L3_TYPE_IP6 : DOCA_FLOW_L3_TYPE_IP4;
	if (which & ports)
		format->l4_type_ext = is_tcp(kind) ? DOCA_FLOW_L4_TYPE_EXT_TCP : DOCA_FLOW_L4_TYPE_EXT_UDP;
	for (enum field field = 0; field < HEADER_FIELDS; field++)
		if (which & BIT(field))
			put_big_endian((uint8_t *)format + places[field].in_format, places[field].size,
				       values ? values[field] : ~(word)0);
}

void put_tunnel(struct doca_flow_actions *actions, word version, const word *values)
{
	struct doca_flow_header_format *outer = &actions->encap_cfg.encap.outer;
	word changeable[FIELDS];

	memset(changeable, 0xff, sizeof changeable);
	values = values ? values : changeable;
	actions->encap_type = DOCA_FLOW_RESOURCE_TYPE_NON_SHARED;
	actions->encap_cfg.is_l2 = false;
	actions->encap_cfg.encap.tun.type = DOCA_FLOW_TUN_IP_IN_IP;
	put_fields(outer, 0, BIT(FIELD_DST_MAC) | BIT(FIELD_SRC_MAC), values);
	put_big_endian(&outer->eth.type, 2, version == 4 ? DOCA_FLOW_ETHER_TYPE_IPV4 : DOCA_FLOW_ETHER_TYPE_IPV6);
	if (version == 4) {
		outer->l3_type = DOCA_FLOW_L3_TYPE_IP4;
		put_big_endian(&outer->ip4.src_ip, 4, values[FIELD_OUTER_SRC_LOW]);
		put_big_endian(&outer->ip4.dst_ip, 4, values[FIELD_OUTER_DST_LOW]);
		put_big_endian(&outer->ip4.flags_fragment_offset, 2, values[FIELD_OUTER_FLAGS]);
		outer->ip4.dscp_ecn = values[FIELD_OUTER_CLASS];
		outer->ip4.ttl = values[FIELD_OUTER_HOPS];
		outer->ip4.next_proto = values[FIELD_OUTER_PROTOCOL];
		return;
	}
	outer->l3_type = DOCA_FLOW_L3_TYPE_IP6;
	for (unsigned half = 0; half < 2; half++) {
		put_big_endian(&outer->ip6.src_ip[2 * half], 8, values[FIELD_OUTER_SRC_HIGH + half]);
		put_big_endian(&outer->ip6.dst_ip[2 * half], 8, values[FIELD_OUTER_DST_HIGH + half]);
	}
	outer->ip6.traffic_class = values[FIELD_OUTER_CLASS];
	outer->ip6.hop_limit = values[FIELD_OUTER_HOPS];
	outer->ip6.next_proto = values[FIELD_OUTER_PROTOCOL];
}
