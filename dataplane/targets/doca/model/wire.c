/* The switch itself: parsing a frame, and taking it through the pipes. It shares no code with the driver. */
#include <netinet/in.h>

#include "model.h"

enum { IP = 14, NANOSECONDS = 1000000000, MOST_PIPES = 16 };

struct parsed {
	struct doca_flow_match key;
	bool is_ipv6;
	/* Where the transport header is, its segment's length, and its checksum's place. */
	uint32_t transport, segment, checksum;
};

static uint32_t get16(const uint8_t *bytes) { return bytes[0] << 8 | bytes[1]; }
static void put16(uint8_t *bytes, uint32_t value) { bytes[0] = value >> 8, bytes[1] = value; }

static uint32_t sum_of(const uint8_t *bytes, uint32_t size, uint64_t sum)
{
	for (uint32_t place = 0; place + 1 < size; place += 2)
		sum += get16(bytes + place);
	sum += size & 1 ? bytes[size - 1] << 8 : 0;
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return sum;
}

static uint32_t segment_sum(const uint8_t *frame, const struct parsed *parsed)
{
	uint32_t protocol = parsed->key.outer.l4_type_ext == DOCA_FLOW_L4_TYPE_EXT_TCP ? IPPROTO_TCP : IPPROTO_UDP;
	uint32_t addresses = parsed->is_ipv6 ? sum_of(frame + IP + 8, 32, 0) : sum_of(frame + IP + 12, 8, 0);

	return sum_of(frame + parsed->transport, parsed->segment, addresses + protocol + parsed->segment);
}

static void parse_transport(const uint8_t *frame, unsigned protocol, struct parsed *parsed)
{
	struct doca_flow_parser_meta *meta = &parsed->key.parser_meta;
	const uint8_t *header = frame + parsed->transport;
	bool is_tcp = protocol == IPPROTO_TCP;

	if ((!is_tcp && protocol != IPPROTO_UDP) || parsed->segment < (is_tcp ? 20 : 8))
		return;
	meta->outer_l4_type = is_tcp ? DOCA_FLOW_L4_META_TCP : DOCA_FLOW_L4_META_UDP;
	parsed->key.outer.l4_type_ext = is_tcp ? DOCA_FLOW_L4_TYPE_EXT_TCP : DOCA_FLOW_L4_TYPE_EXT_UDP;
	memcpy(&parsed->key.outer.tcp.l4_port, header, 4);
	parsed->key.outer.tcp.flags = is_tcp ? header[13] : 0;
	parsed->checksum = parsed->transport + (is_tcp ? 16 : 6);
	meta->outer_l4_ok = is_tcp ? header[12] >= 0x50 && 4u * (header[12] >> 4) <= parsed->segment :
				     get16(header + 4) == parsed->segment;
	/* Only UDP over IPv4 may go without a checksum. */
	if (!is_tcp && get16(frame + parsed->checksum) == 0)
		meta->outer_l4_checksum_ok = !parsed->is_ipv6;
	else
		meta->outer_l4_checksum_ok = segment_sum(frame, parsed) == 0xffff;
}

/* It does not look behind tags or extension headers, since no pipe asks for such frames. */
static void parse(const uint8_t *frame, uint32_t size, struct parsed *parsed)
{
	struct doca_flow_header_format *outer = &parsed->key.outer;
	struct doca_flow_parser_meta *meta = &parsed->key.parser_meta;
	const uint8_t *ip = frame + IP;

	memset(parsed, 0, sizeof *parsed);
	if (size < IP + 20)
		return;
	memcpy(outer->eth.dst_mac, frame, 6);
	memcpy(outer->eth.src_mac, frame + 6, 6);
	if (get16(frame + 12) == DOCA_FLOW_ETHER_TYPE_IPV4 && ip[0] >> 4 == 4) {
		uint32_t header = 4 * (ip[0] & 15), length = get16(ip + 2);

		meta->outer_l3_type = DOCA_FLOW_L3_META_IPV4, outer->l3_type = DOCA_FLOW_L3_TYPE_IP4;
		outer->ip4.version_ihl = ip[0], outer->ip4.dscp_ecn = ip[1], outer->ip4.ttl = ip[8];
		memcpy(&outer->ip4.total_len, ip + 2, 2);
		memcpy(&outer->ip4.src_ip, ip + 12, 4);
		memcpy(&outer->ip4.dst_ip, ip + 16, 4);
		meta->outer_ip_fragmented = (get16(ip + 6) & 0x3fff) != 0;
		meta->outer_l3_ok = header >= 20 && length >= header && IP + length <= size;
		meta->outer_ip4_checksum_ok = meta->outer_l3_ok && sum_of(ip, header, 0) == 0xffff;
		parsed->transport = IP + header, parsed->segment = length - header;
	} else if (get16(frame + 12) == DOCA_FLOW_ETHER_TYPE_IPV6 && ip[0] >> 4 == 6 && size >= IP + 40) {
		meta->outer_l3_type = DOCA_FLOW_L3_META_IPV6, outer->l3_type = DOCA_FLOW_L3_TYPE_IP6;
		outer->ip6.traffic_class = get16(ip) >> 4, outer->ip6.next_proto = ip[6], outer->ip6.hop_limit = ip[7];
		memcpy(&outer->ip6.payload_len, ip + 4, 2);
		memcpy(outer->ip6.src_ip, ip + 8, 16);
		memcpy(outer->ip6.dst_ip, ip + 24, 16);
		parsed->is_ipv6 = true, parsed->transport = IP + 40, parsed->segment = get16(ip + 4);
		meta->outer_l3_ok = parsed->transport + parsed->segment <= size;
	}
	if (meta->outer_l3_ok && !meta->outer_ip_fragmented)
		parse_transport(frame, parsed->is_ipv6 ? ip[6] : ip[9], parsed);
}

static struct doca_flow_pipe_entry *find(struct doca_flow_pipe *pipe, const struct doca_flow_match *packet)
{
	struct doca_flow_pipe_entry *entry, *best = NULL;
	struct doca_flow_match key;

	if (pipe->shape.type == DOCA_FLOW_PIPE_BASIC) {
		mask_bytes(&key, packet, &pipe->matched, sizeof key);
		entry = *bucket_for(pipe, &key);
		while (entry && !(entry->is_in_switch && memcmp(&entry->match, &key, sizeof key) == 0))
			entry = entry->next_in_bucket;
		return entry;
	}
	for (entry = pipe->entries; entry; entry = entry->next) {
		mask_bytes(&key, packet, &entry->mask, sizeof key);
		if (entry->is_in_switch && memcmp(&entry->match, &key, sizeof key) == 0 &&
		    (!best || entry->priority < best->priority))
			best = entry;
	}
	return best;
}

static void seal_ipv4(uint8_t *ip)
{
	put16(ip + 10, 0);
	put16(ip + 10, ~sum_of(ip, 4 * (ip[0] & 15), 0));
}

/* Checksums are computed afresh, where the language adjusts them. */
static void rewrite(uint8_t *frame, const struct parsed *parsed, const struct doca_flow_header_format *new,
		    const struct doca_flow_header_format *written)
{
	uint8_t *ip = frame + IP, *ports = frame + parsed->transport, before[IP + 60 + 4];

	memcpy(before, frame, parsed->transport + 4);
#define WRITE(member, place) \
	if (*(const uint8_t *)&written->member) \
		memcpy(place, &new->member, sizeof new->member)
	WRITE(eth.dst_mac, frame);
	WRITE(eth.src_mac, frame + 6);
	WRITE(tcp.l4_port.src_port, ports);
	WRITE(tcp.l4_port.dst_port, ports + 2);
	if (parsed->is_ipv6) {
		WRITE(ip6.hop_limit, ip + 7);
		WRITE(ip6.src_ip, ip + 8);
		WRITE(ip6.dst_ip, ip + 24);
		if (written->ip6.traffic_class)
			put16(ip, (get16(ip) & 0xf00f) | new->ip6.traffic_class << 4);
	} else {
		WRITE(ip4.dscp_ecn, ip + 1);
		WRITE(ip4.ttl, ip + 8);
		WRITE(ip4.src_ip, ip + 12);
		WRITE(ip4.dst_ip, ip + 16);
	}
	uint32_t covered = IP + (parsed->is_ipv6 ? 8 : 12);
	bool is_udp = parsed->key.outer.l4_type_ext == DOCA_FLOW_L4_TYPE_EXT_UDP;

	if (!parsed->is_ipv6 && memcmp(before + IP, ip, 20))
		seal_ipv4(ip);
	if (memcmp(before + covered, frame + covered, parsed->transport + 4 - covered) &&
	    !(is_udp && get16(frame + parsed->checksum) == 0)) {
		put16(frame + parsed->checksum, 0);
		uint32_t checksum = ~segment_sum(frame, parsed) & 0xffff;

		put16(frame + parsed->checksum, checksum == 0 && is_udp ? 0xffff : checksum);
	}
}

/* All that follows the Ethernet header is wrapped, padding too. */
static void wrap(struct passage *passage, const struct doca_flow_header_format *outer)
{
	uint32_t added = outer->l3_type == DOCA_FLOW_L3_TYPE_IP4 ? 20 : 40, load = passage->size - IP;
	uint8_t *frame = *passage->spare, *ip = frame + IP;

	memcpy(ip + added, passage->frame + IP, load);
	memset(ip, 0, added);
	memcpy(frame, outer->eth.dst_mac, 6);
	memcpy(frame + 6, outer->eth.src_mac, 6);
	memcpy(frame + 12, &outer->eth.type, 2);
	if (added == 20) {
		ip[0] = 0x45, ip[1] = outer->ip4.dscp_ecn, ip[8] = outer->ip4.ttl, ip[9] = outer->ip4.next_proto;
		put16(ip + 2, added + load);
		memcpy(ip + 6, &outer->ip4.flags_fragment_offset, 2);
		memcpy(ip + 12, &outer->ip4.src_ip, 4);
		memcpy(ip + 16, &outer->ip4.dst_ip, 4);
		seal_ipv4(ip);
	} else {
		put16(ip, 0x6000 | outer->ip6.traffic_class << 4);
		put16(ip + 4, load);
		ip[6] = outer->ip6.next_proto, ip[7] = outer->ip6.hop_limit;
		memcpy(ip + 8, outer->ip6.src_ip, 16);
		memcpy(ip + 24, outer->ip6.dst_ip, 16);
	}
	passage->frame = frame;
	passage->size += added;
	*passage->spare += passage->size;
}

static bool conforms(struct doca_flow_pipe_entry *entry, uint32_t size)
{
	__int128 full = (__int128)entry->monitor.non_shared_meter.cbs * NANOSECONDS;
	__int128 cost = entry->monitor.non_shared_meter.limit_type == DOCA_FLOW_METER_LIMIT_TYPE_BYTES ? size : 1;

	entry->tokens += (__int128)(model.now - entry->last_hit) * entry->monitor.non_shared_meter.cir;
	entry->tokens = entry->tokens < full ? entry->tokens : full;
	if (entry->tokens < cost * NANOSECONDS)
		return false;
	entry->tokens -= cost * NANOSECONDS;
	return true;
}

static void act(struct doca_flow_pipe_entry *entry, struct passage *passage, struct parsed *parsed)
{
	const struct doca_flow_actions *actions = &entry->actions, *written = &entry->pipe->written[entry->action];

	if (entry->monitor.meter_type)
		parsed->key.parser_meta.meter_color = conforms(entry, passage->size) ? DOCA_FLOW_METER_COLOR_GREEN :
										       DOCA_FLOW_METER_COLOR_RED;
	entry->packets++, entry->bytes += passage->size, entry->last_hit = model.now;
	if (entry->monitor.counter_type && entry->pipe->shape.type == DOCA_FLOW_PIPE_BASIC)
		passage->context = entry->context;
	if (written->meta.pkt_meta)
		parsed->key.meta = actions->meta;
	if (actions->encap_type)
		wrap(passage, &actions->encap_cfg.encap.outer);
	else if (entry->pipe->shape.action_count && parsed->key.outer.l4_type_ext)
		rewrite(passage->frame, parsed, &actions->outer, &written->outer);
}

static unsigned queue_for(const struct doca_flow_pipe_entry *entry, const struct parsed *parsed)
{
	const struct doca_flow_header_format *outer = &parsed->key.outer;
	const uint8_t *addresses = (const uint8_t *)(parsed->is_ipv6 ? outer->ip6.src_ip : &outer->ip4.src_ip);

	return entry->queues[sum_of(addresses, parsed->is_ipv6 ? 32 : 8, 0) % entry->forward.rss.nr_queues];
}

/* With no default rule, what no pipe takes is lost. */
static enum fate pass(struct doca_flow_pipe *pipe, struct passage *passage, struct parsed *parsed)
{
	for (unsigned passed = 0; pipe && passed < MOST_PIPES; passed++) {
		struct doca_flow_pipe_entry *entry = find(pipe, &parsed->key);
		const struct doca_flow_fwd *way = entry ? &entry->forward : &pipe->miss;

		if (entry)
			act(entry, passage, parsed);
		else if (pipe->shape.domain == DOCA_FLOW_PIPE_DOMAIN_EGRESS && !way->type)
			complain(__func__, "a packet's metadata names no way out");
		if (way->type == DOCA_FLOW_FWD_RSS)
			return passage->exit = queue_for(entry, parsed), TO_CORES;
		if (way->type == DOCA_FLOW_FWD_PORT)
			return passage->exit = way->port_id, SENT;
		pipe = way->type == DOCA_FLOW_FWD_PIPE ? way->next_pipe : NULL;
	}
	if (pipe)
		complain(__func__, "the pipes go round in a circle");
	return DROPPED;
}

enum fate receive(unsigned id, struct passage *passage)
{
	LOCK;
	struct doca_flow_port *manager = model.ports[0];
	struct parsed parsed;

	parse(passage->frame, passage->size, &parsed);
	parsed.key.parser_meta.port_id = id;
	return pass(manager && !manager->is_reset ? manager->ingress : NULL, passage, &parsed);
}

enum fate send_from_cores(uint32_t metadata, struct passage *passage)
{
	LOCK;
	struct parsed parsed = {.key.meta.pkt_meta = htonl(metadata)};

	return pass(model.ports[0] ? model.ports[0]->egress : NULL, passage, &parsed);
}
