/* What routed ports do to a packet, before the NF and after it. */
#include "driver.h"

#define IPV4_MAPPED 0xffff00000000

static const struct lateen_hop *hop_to(const struct lateen_host *host, bool ipv6, word high, word low)
{
	static const struct lateen_hop none = {.is_for_host = true, .port = PORTS};
	const struct lateen_hop *hop = host->hops;

	/* Nothing in ::/64 is routed, since it could pass for IPv4's. */
	if (!host->hop_count || (ipv6 && !high))
		return &none;
	if (!ipv6)
		high = 0, low = IPV4_MAPPED | (uint32_t)low;
	for (word count = host->hop_count; count > 1; count -= count / 2) {
		const struct lateen_hop *middle = hop + count / 2;

		if (middle->high < high || (middle->high == high && middle->low <= low))
			hop = middle;
	}
	return hop;
}

static const struct lateen_hop *hop_for(const struct lateen_host *host, word kind, const word *fields)
{
	return hop_to(host, is_ipv6(kind), fields[FIELD_IPV6_DST_HIGH],
		      fields[is_ipv6(kind) ? FIELD_IPV6_DST_LOW : FIELD_IPV4_DST]);
}

static enum field ttl_of(word kind)
{
	return is_ipv6(kind) ? FIELD_IPV6_HOPS : FIELD_IPV4_TTL;
}

bool is_passing_through(const struct lateen_host *host, const struct flow *flow)
{
	return flow->fields[ttl_of(flow->kind)] > 1 && !hop_for(host, flow->kind, flow->fields)->is_for_host;
}

/* False if it needs the host: for a neighbour, an ICMP error, fragments or the port that it came by. */
bool route(const struct lateen_host *host, const struct flow *flow, struct outcome *outcome)
{
	word *fields = outcome->fields, tunnel = fields[FIELD_TUNNEL];
	word *ttl = &fields[tunnel ? FIELD_OUTER_HOPS : ttl_of(flow->kind)];
	const struct lateen_hop *hop =
		tunnel ? hop_to(host, tunnel == 6, fields[FIELD_OUTER_DST_HIGH], fields[FIELD_OUTER_DST_LOW]) :
			 hop_for(host, flow->kind, fields);

	if (hop->port != (flow->port ^ 1) || hop->mtu < host->mtu || *ttl <= 1)
		return false;
	--*ttl;
	fields[FIELD_DST_MAC] = hop->mac;
	fields[FIELD_SRC_MAC] = host->macs[hop->port];
	return true;
}
