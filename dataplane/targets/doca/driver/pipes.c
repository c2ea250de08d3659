/*
 * The switch's pipes. Those in brackets are there if the NF needs them.
 *
 *   kinds --> flows, for each port and kind --> [colours] --> exits --> [tunnels] --> a port
 *     |         | miss                                          ^
 *     |         v                                               |
 *     +------> cores, for each port: RSS to DPDK's queues ------+
 */
#include <endian.h>
#include <netinet/in.h>

#include "driver.h"

#define COLOUR_BITS 3

enum { MOST_FIXTURES = 256, CHANGEABLE_PORT = 0xffff, IPV6_HEADER = 40 };

struct shape {
	const char *name;
	enum doca_flow_pipe_type type;
	bool is_root, is_egress;
	uint32_t entries;
	struct doca_flow_match *match, *mask;
	struct doca_flow_actions *actions[2];
	struct doca_flow_monitor *monitor;
	struct doca_flow_fwd *forward, *miss;
};

static bool create(struct lateen_driver *driver, struct shape shape, struct doca_flow_pipe **pipe)
{
	struct doca_flow_pipe_cfg *config;
	bool ok = true;

	if (!TRY(doca_flow_pipe_cfg_create(&config, driver->manager)))
		return false;
	TRY(doca_flow_pipe_cfg_set_name(config, shape.name));
	TRY(doca_flow_pipe_cfg_set_type(config, shape.type));
	TRY(doca_flow_pipe_cfg_set_is_root(config, shape.is_root));
	TRY(doca_flow_pipe_cfg_set_nr_entries(config, shape.entries));
	if (shape.is_egress)
		TRY(doca_flow_pipe_cfg_set_domain(config, DOCA_FLOW_PIPE_DOMAIN_EGRESS));
	if (shape.match)
		TRY(doca_flow_pipe_cfg_set_match(config, shape.match, shape.mask));
	if (shape.actions[0])
		TRY(doca_flow_pipe_cfg_set_actions(config, shape.actions, NULL, NULL, 1 + !!shape.actions[1]));
	if (shape.monitor)
		TRY(doca_flow_pipe_cfg_set_monitor(config, shape.monitor));
	TRY(doca_flow_pipe_create(config, shape.forward, shape.miss, pipe));
	doca_flow_pipe_cfg_destroy(config);
	return ok;
}

/* Fixed entries are added one at a time, since this happens once. */
static bool completes(struct lateen_driver *driver, doca_error_t result)
{
	if (failed(driver, result, "adding a fixed entry"))
		return false;
	driver->outstanding++;
	return wait_for_room(driver, QUEUE_DEPTH) &&
	       !failed(driver, driver->has_failed ? DOCA_ERROR_DRIVER : DOCA_SUCCESS, "a fixed entry");
}

static bool choose(struct lateen_driver *driver, struct doca_flow_pipe *pipe, const struct doca_flow_match *match,
		   const struct doca_flow_match *mask, uint32_t priority, struct doca_flow_fwd forward,
		   struct doca_flow_pipe_entry **counted)
{
	struct doca_flow_monitor counter = {.counter_type = DOCA_FLOW_RESOURCE_TYPE_NON_SHARED};

	return completes(driver, doca_flow_pipe_control_add_entry(QUEUE, pipe, match, mask, NULL, NULL, NULL, NULL,
								  counted ? &counter : NULL, priority, &forward,
								  &driver->fixtures, counted));
}

static struct doca_flow_fwd on_to(struct doca_flow_pipe *pipe)
{
	return (struct doca_flow_fwd){.type = DOCA_FLOW_FWD_PIPE, .next_pipe = pipe};
}

/* The hash is of addresses alone, so that fragments follow their flow. */
static bool build_way_to_cores(struct lateen_driver *driver, struct port *port, struct doca_flow_pipe **pipe)
{
	uint16_t count = driver->shared->queues, queues[count];
	struct doca_flow_match match = {0}, mask = {.parser_meta.outer_l3_type = UINT32_MAX}, any = {0};
	struct doca_flow_fwd rss = {.type = DOCA_FLOW_FWD_RSS, .rss_type = DOCA_FLOW_RESOURCE_TYPE_NON_SHARED,
				    .rss = {.queues_array = queues, .nr_queues = 1}};
	struct shape shape = {"cores", DOCA_FLOW_PIPE_CONTROL, .entries = 3};

	for (uint16_t queue = 0; queue < count; queue++)
		queues[queue] = (port - driver->ports) * count + queue;
	bool ok = create(driver, shape, pipe) && choose(driver, *pipe, &any, NULL, 1, rss, NULL);

	rss.rss.nr_queues = count;
	for (unsigned ipv6 = 0; ipv6 < 2; ipv6++) {
		match.parser_meta.outer_l3_type = ipv6 ? DOCA_FLOW_L3_META_IPV6 : DOCA_FLOW_L3_META_IPV4;
		rss.rss.outer_flags = ipv6 ? DOCA_FLOW_RSS_IPV6 : DOCA_FLOW_RSS_IPV4;
		ok = ok && choose(driver, *pipe, &match, &mask, 0, rss, NULL);
	}
	return ok;
}

static bool build_colours(struct lateen_driver *driver, struct port *port)
{
	struct doca_flow_match red = {.parser_meta.meter_color = DOCA_FLOW_METER_COLOR_RED};
	struct doca_flow_match mask = {.parser_meta.meter_color = COLOUR_BITS}, any = {0};
	struct doca_flow_fwd drop = {.type = DOCA_FLOW_FWD_DROP};
	struct shape shape = {"colours", DOCA_FLOW_PIPE_CONTROL, .entries = 2};
	struct doca_flow_pipe *pipe;

	if (create(driver, shape, &pipe) && choose(driver, pipe, &red, &mask, 0, drop, &port->red) &&
	    choose(driver, pipe, &any, NULL, 1, on_to(driver->exits), NULL))
		port->colours = pipe;
	return port->colours != NULL;
}

/* Wrapping is done on the way out. A rule marks its packets with its own number. */
static void build_tunnels(struct lateen_driver *driver)
{
	struct doca_flow_match mark = {.meta.pkt_meta = UINT32_MAX};
	struct doca_flow_actions ipv4 = {0}, ipv6 = {0};
	struct doca_flow_fwd out = {.type = DOCA_FLOW_FWD_PORT, .port_id = CHANGEABLE_PORT};
	struct shape shape = {"tunnels", DOCA_FLOW_PIPE_BASIC, .is_egress = true, .entries = driver->layout.room,
			      .match = &mark, .mask = &mark, .actions = {&ipv4, &ipv6}, .forward = &out};

	put_tunnel(&ipv4, 4, NULL);
	put_tunnel(&ipv6, 6, NULL);
	if (!create(driver, shape, &driver->tunnels))
		driver->tunnels = NULL;
}

static bool build_exits(struct lateen_driver *driver)
{
	struct doca_flow_match mark = {.meta.pkt_meta = UINT32_MAX};
	struct doca_flow_fwd out = {.type = DOCA_FLOW_FWD_PORT, .port_id = CHANGEABLE_PORT}, miss = on_to(driver->tunnels);
	struct shape shape = {"exits", DOCA_FLOW_PIPE_BASIC, .is_root = true, .is_egress = true, .entries = PORTS,
			      .match = &mark, .mask = &mark, .forward = &out, .miss = driver->tunnels ? &miss : NULL};
	bool ok = create(driver, shape, &driver->exits);

	for (struct port *port = driver->ports; port < driver->ports + PORTS; port++) {
		mark.meta.pkt_meta = htobe32(out.port_id = port->id);
		ok = ok && completes(driver, doca_flow_pipe_basic_add_entry(QUEUE, driver->exits, &mark, 0, NULL, NULL, &out,
									    DOCA_FLOW_ENTRY_FLAGS_NO_WAIT,
									    &driver->fixtures, NULL));
	}
	return ok;
}

static bool build_flows(struct lateen_driver *driver, struct port *port, enum kind kind,
			struct doca_flow_pipe *to_cores)
{
	static const char *const names[KINDS] = {"tcp4", "udp4", "tcp6", "udp6"};
	const struct nf_pipe *own = &driver->layout.pipes[kind];
	struct doca_flow_match match = {0};
	struct doca_flow_actions actions = {.meta.pkt_meta = UINT32_MAX};
	struct doca_flow_monitor monitor = {.counter_type = DOCA_FLOW_RESOURCE_TYPE_NON_SHARED,
					    .aging_sec = AGEING_SECONDS};
	struct doca_flow_fwd forward = {.type = DOCA_FLOW_FWD_CHANGEABLE}, miss = on_to(to_cores);
	struct shape shape = {names[kind], DOCA_FLOW_PIPE_BASIC, .entries = driver->layout.room, .match = &match,
			      .actions = {&actions}, .monitor = &monitor, .forward = &forward, .miss = &miss};

	match.parser_meta.outer_l3_type = is_ipv6(kind) ? DOCA_FLOW_L3_META_IPV6 : DOCA_FLOW_L3_META_IPV4;
	match.parser_meta.outer_l4_type = is_tcp(kind) ? DOCA_FLOW_L4_META_TCP : DOCA_FLOW_L4_META_UDP;
	put_fields(&match.outer, kind, own->matches, NULL);
	put_fields(&actions.outer, kind, own->rewrites, NULL);
	if (own->polices) {
		monitor.meter_type = DOCA_FLOW_RESOURCE_TYPE_NON_SHARED;
		monitor.non_shared_meter.limit_type = own->in_bytes ? DOCA_FLOW_METER_LIMIT_TYPE_BYTES :
								      DOCA_FLOW_METER_LIMIT_TYPE_PACKETS;
		monitor.non_shared_meter.cir = monitor.non_shared_meter.cbs = UINT64_MAX;
	}
	return create(driver, shape, &port->flows[kind]);
}

/* The frames of one kind that resolvers assume: whole, plain, and in mid-stream. */
static void describe(enum kind kind, bool rewrites, struct doca_flow_match *match, struct doca_flow_match *mask)
{
	struct doca_flow_parser_meta *wanted = &match->parser_meta, *asked = &mask->parser_meta;

	asked->outer_l2_type = UINT32_MAX;
	asked->outer_l3_type = UINT32_MAX;
	asked->outer_l4_type = UINT32_MAX;
	asked->outer_ip_fragmented = asked->outer_l3_ok = asked->outer_l4_ok = UINT8_MAX;
	wanted->outer_l2_type = DOCA_FLOW_L2_META_NO_VLAN;
	wanted->outer_l3_type = is_ipv6(kind) ? DOCA_FLOW_L3_META_IPV6 : DOCA_FLOW_L3_META_IPV4;
	wanted->outer_l4_type = is_tcp(kind) ? DOCA_FLOW_L4_META_TCP : DOCA_FLOW_L4_META_UDP;
	wanted->outer_l3_ok = wanted->outer_l4_ok = 1;
	/* A checksum that came wrong must leave wrong, whichever way the switch makes the new one. */
	if (rewrites) {
		asked->outer_l4_checksum_ok = UINT8_MAX;
		asked->outer_ip4_checksum_ok = is_ipv6(kind) ? 0 : UINT8_MAX;
		wanted->outer_l4_checksum_ok = 1;
		wanted->outer_ip4_checksum_ok = !is_ipv6(kind);
	}
	match->outer.l3_type = mask->outer.l3_type = is_ipv6(kind) ? DOCA_FLOW_L3_TYPE_IP6 : DOCA_FLOW_L3_TYPE_IP4;
	if (is_ipv6(kind)) {
		match->outer.ip6.next_proto = is_tcp(kind) ? IPPROTO_TCP : IPPROTO_UDP;
		mask->outer.ip6.next_proto = UINT8_MAX;
	} else {
		match->outer.ip4.version_ihl = 0x45;
		mask->outer.ip4.version_ihl = UINT8_MAX;
	}
	if (is_tcp(kind)) {
		match->outer.l4_type_ext = mask->outer.l4_type_ext = DOCA_FLOW_L4_TYPE_EXT_TCP;
		match->outer.tcp.flags = DOCA_FLOW_MATCH_TCP_FLAG_ACK;
		mask->outer.tcp.flags = DOCA_FLOW_MATCH_TCP_FLAG_ACK | DOCA_FLOW_MATCH_TCP_FLAG_SYN |
					DOCA_FLOW_MATCH_TCP_FLAG_FIN | DOCA_FLOW_MATCH_TCP_FLAG_RST;
	}
}

/* A range of lengths becomes the fewest prefixes that cover it. */
static bool admit(struct lateen_driver *driver, struct port *port, struct doca_flow_pipe *kinds, enum kind kind)
{
	const struct layout *layout = &driver->layout;
	const struct nf_pipe *own = &layout->pipes[kind];
	struct doca_flow_match match = {.parser_meta.port_id = port->id}, mask = {.parser_meta.port_id = UINT16_MAX};
	doca_be16_t *length = is_ipv6(kind) ? &match.outer.ip6.payload_len : &match.outer.ip4.total_len;
	doca_be16_t *length_mask = is_ipv6(kind) ? &mask.outer.ip6.payload_len : &mask.outer.ip4.total_len;
	int64_t first = own->wraps && !is_ipv6(kind) ? SHORTEST_WRAPPED : 0, last = own->longest;
	bool ok = true;

	describe(kind, own->rewrites, &match, &mask);
	if (layout->is_routed) {
		put_big_endian(match.outer.eth.dst_mac, 6, layout->macs[port - driver->ports]);
		put_big_endian(mask.outer.eth.dst_mac, 6, ~(word)0);
		last = least_signed(last, layout->mtu - own->wraps * IPV6_HEADER);
	}
	last -= last != ANY_LENGTH && is_ipv6(kind) ? IPV6_HEADER : 0;
	while (ok && first <= last) {
		uint32_t size = first ? first & -first : ANY_LENGTH + 1;

		while (first + size - 1 > last)
			size /= 2;
		*length = htobe16(first);
		*length_mask = htobe16(-size);
		ok = choose(driver, kinds, &match, &mask, 0, on_to(port->flows[kind]), NULL);
		first += size;
	}
	return ok;
}

/* What the card refuses of this is left to the cores. */
static void offload(struct lateen_driver *driver, struct port *port, struct doca_flow_pipe *kinds, enum kind kind,
		    struct doca_flow_pipe *to_cores)
{
	const struct nf_pipe *own = &driver->layout.pipes[kind];

	if ((!own->wraps || driver->tunnels) && (!own->polices || port->colours || build_colours(driver, port)) &&
	    build_flows(driver, port, kind, to_cores) && admit(driver, port, kinds, kind))
		return;
	port->flows[kind] = NULL;
	driver->shared->refused |= 1 << kind;
	driver->has_failed = false;
}

bool build_pipes(struct lateen_driver *driver)
{
	struct shape root = {"kinds", DOCA_FLOW_PIPE_CONTROL, .is_root = true, .entries = MOST_FIXTURES};
	struct doca_flow_pipe *kinds, *to_cores;
	bool wraps = false;

	for (enum kind kind = 0; kind < KINDS; kind++)
		wraps |= driver->layout.pipes[kind].wraps;
	if (wraps)
		build_tunnels(driver);
	bool ok = build_exits(driver) && create(driver, root, &kinds);

	for (struct port *port = driver->ports; ok && port < driver->ports + PORTS; port++) {
		struct doca_flow_match match = {.parser_meta.port_id = port->id}, mask = {.parser_meta.port_id = UINT16_MAX};

		ok = build_way_to_cores(driver, port, &to_cores) &&
		     choose(driver, kinds, &match, &mask, 1, on_to(to_cores), NULL);
		for (enum kind kind = 0; ok && kind < KINDS; kind++)
			if (driver->layout.pipes[kind].longest)
				offload(driver, port, kinds, kind, to_cores);
	}
	return ok;
}
