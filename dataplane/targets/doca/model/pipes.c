/* Pipes. In a template, a field of zeros is ignored, one of ones is each entry's, and others are constant. */
#include "model.h"

struct field {
	size_t offset, size;
};

#define IN(type, member) {offsetof(struct type, member), sizeof(((struct type *)0)->member)}
#define HEADER(member) IN(doca_flow_header_format, member)
#define PARSED(member) IN(doca_flow_parser_meta, member)
#define COUNT(array) (sizeof(array) / sizeof *(array))

static const struct field of_ethernet[] = {HEADER(eth.src_mac), HEADER(eth.dst_mac), HEADER(eth.type)};
static const struct field of_ipv4[] = {HEADER(ip4.src_ip), HEADER(ip4.dst_ip), HEADER(ip4.version_ihl),
				       HEADER(ip4.dscp_ecn), HEADER(ip4.total_len), HEADER(ip4.flags_fragment_offset),
				       HEADER(ip4.next_proto), HEADER(ip4.ttl)};
static const struct field of_ipv6[] = {HEADER(ip6.src_ip), HEADER(ip6.dst_ip), HEADER(ip6.traffic_class),
				       HEADER(ip6.payload_len), HEADER(ip6.next_proto), HEADER(ip6.hop_limit)};
static const struct field of_transport[] = {HEADER(tcp.l4_port.src_port), HEADER(tcp.l4_port.dst_port),
					    HEADER(tcp.flags)};
static const struct field of_parser[] = {PARSED(outer_l3_type), PARSED(outer_l4_type)};
static const struct field of_meta[] = {IN(doca_flow_meta, pkt_meta)};

static bool is_all(const uint8_t *bytes, size_t size, uint8_t value)
{
	return bytes[0] == value && memcmp(bytes, bytes + 1, size - 1) == 0;
}

static void sort_out(const struct field *fields, size_t count, const void *template, void *used, void *given)
{
	for (const struct field *field = fields; field < fields + count; field++) {
		const uint8_t *bytes = (const uint8_t *)template + field->offset;

		if (!is_all(bytes, field->size, 0))
			memset((uint8_t *)used + field->offset, 0xff, field->size);
		if (is_all(bytes, field->size, 0xff))
			memset((uint8_t *)given + field->offset, 0xff, field->size);
	}
}

#define SORT_OUT(fields, template, used, given) sort_out(fields, COUNT(fields), template, used, given)

/* False if it has a field that its types do not select. */
static bool sort_out_header(const struct doca_flow_header_format *template, struct doca_flow_header_format *used,
			    struct doca_flow_header_format *given)
{
	SORT_OUT(of_ethernet, template, used, given);
	if (template->l3_type == DOCA_FLOW_L3_TYPE_IP4)
		SORT_OUT(of_ipv4, template, used, given);
	if (template->l3_type == DOCA_FLOW_L3_TYPE_IP6)
		SORT_OUT(of_ipv6, template, used, given);
	if (template->l4_type_ext)
		SORT_OUT(of_transport, template, used, given);
	return header_is_within(template, used);
}

bool header_is_within(const struct doca_flow_header_format *header, const struct doca_flow_header_format *bits)
{
	struct doca_flow_header_format kept;

	mask_bytes(&kept, header, bits, sizeof kept);
	kept.l3_type = header->l3_type;
	kept.l4_type_ext = header->l4_type_ext;
	return memcmp(&kept, header, sizeof kept) == 0;
}

static bool is_sound_rss(const struct doca_flow_fwd *forward)
{
	bool is_sound = forward->rss_type && forward->rss.nr_queues > 0 && forward->rss.nr_queues <= MOST_QUEUES;

	for (int place = 0; is_sound && place < forward->rss.nr_queues; place++)
		is_sound = forward->rss.queues_array[place] < model.config.queues;
	return is_sound && forward->rss.outer_flags != (DOCA_FLOW_RSS_IPV4 | DOCA_FLOW_RSS_IPV6);
}

/* Only the egress root leads into that domain, and nothing leads out. Nor is there a way to the kernel. */
bool is_sound_forward(const struct doca_flow_pipe *from, const struct doca_flow_fwd *forward)
{
	switch (forward->type) {
	case DOCA_FLOW_FWD_PORT:
		return forward->port_id < MODEL_PORTS && model.ports[forward->port_id];
	case DOCA_FLOW_FWD_PIPE:
		if (forward->next_pipe && forward->next_pipe->shape.is_root)
			return !from->shape.domain && forward->next_pipe->shape.domain;
		return forward->next_pipe && forward->next_pipe->shape.domain == from->shape.domain;
	case DOCA_FLOW_FWD_RSS:
		return is_sound_rss(forward);
	default:
		return forward->type == DOCA_FLOW_FWD_DROP;
	}
}

doca_error_t doca_flow_pipe_cfg_create(struct doca_flow_pipe_cfg **config, struct doca_flow_port *port)
{
	REQUIRE(port && port == model.ports[0], "pipes are the switch manager's");
	*config = make(sizeof **config);
	**config = (struct doca_flow_pipe_cfg){.port = port, .room = 8192};
	return DOCA_SUCCESS;
}

#define SETTER(name, parameter, effect) \
	doca_error_t doca_flow_pipe_cfg_set_##name(struct doca_flow_pipe_cfg *c, parameter) \
	{ \
		effect; \
		return DOCA_SUCCESS; \
	}

SETTER(name, const char *name, c->has_name = name && *name)
SETTER(type, enum doca_flow_pipe_type type, c->type = type)
SETTER(domain, enum doca_flow_pipe_domain domain, c->domain = domain)
SETTER(is_root, bool is_root, c->is_root = is_root)
SETTER(nr_entries, uint32_t room, c->room = room)
SETTER(monitor, const struct doca_flow_monitor *monitor, c->monitor = *monitor)

doca_error_t doca_flow_pipe_cfg_destroy(struct doca_flow_pipe_cfg *config)
{
	unmake(config);
	return DOCA_SUCCESS;
}

doca_error_t doca_flow_pipe_cfg_set_match(struct doca_flow_pipe_cfg *config, const struct doca_flow_match *match,
					  const struct doca_flow_match *mask)
{
	REQUIRE(!mask || memcmp(match, mask, sizeof *mask) == 0, "the model's masks are of whole, changeable fields");
	config->has_match = true;
	config->has_mask = mask != NULL;
	config->match = *match;
	return DOCA_SUCCESS;
}

doca_error_t doca_flow_pipe_cfg_set_actions(struct doca_flow_pipe_cfg *config, struct doca_flow_actions *const *actions,
					    struct doca_flow_actions *const *masks,
					    struct doca_flow_action_descs *const *descriptions, size_t count)
{
	REQUIRE(actions && count && count <= MOST_ACTIONS, "there are from 1 to 4 actions");
	REQUIRE(!masks && !descriptions, "the model has no masked or described actions");
	for (config->action_count = 0; config->action_count < count; config->action_count++)
		config->actions[config->action_count] = *actions[config->action_count];
	return DOCA_SUCCESS;
}

static doca_error_t take_templates(struct doca_flow_pipe *pipe)
{
	const struct doca_flow_pipe_cfg *shape = &pipe->shape;
	const struct doca_flow_match *match = &shape->match;

	REQUIRE(shape->has_match, "a basic pipe has a match");
	REQUIRE(!match->meta.pkt_meta || shape->has_mask, "matching meta data takes a mask");
	SORT_OUT(of_meta, &match->meta, &pipe->matched.meta, &pipe->changeable.meta);
	SORT_OUT(of_parser, &match->parser_meta, &pipe->matched.parser_meta, &pipe->changeable.parser_meta);
	REQUIRE(sort_out_header(&match->outer, &pipe->matched.outer, &pipe->changeable.outer),
		"a matched field needs its l3_type or l4_type_ext");
	for (size_t number = 0; number < shape->action_count; number++) {
		const struct doca_flow_actions *action = &shape->actions[number];
		struct doca_flow_actions *written = &pipe->written[number], *given = &pipe->given[number];

		SORT_OUT(of_meta, &action->meta, &written->meta, &given->meta);
		REQUIRE(sort_out_header(&action->outer, &written->outer, &given->outer) &&
				sort_out_header(&action->encap_cfg.encap.outer, &written->encap_cfg.encap.outer,
						&given->encap_cfg.encap.outer),
			"a written field needs its l3_type or l4_type_ext");
		REQUIRE(!action->encap_type || (shape->domain == DOCA_FLOW_PIPE_DOMAIN_EGRESS && !action->encap_cfg.is_l2 &&
						action->encap_cfg.encap.tun.type == DOCA_FLOW_TUN_IP_IN_IP),
			"the model wraps in IP, and on the way out");
	}
	return DOCA_SUCCESS;
}

/* The bytes of headers and of metadata. */
static size_t width_of(const struct doca_flow_match *matched)
{
	struct doca_flow_match own = *matched;
	size_t width = 0;

	memset(&own.parser_meta, 0, sizeof own.parser_meta);
	own.outer.l3_type = 0, own.outer.l4_type_ext = 0;
	for (size_t place = 0; place < sizeof own; place++)
		width += ((const uint8_t *)&own)[place] != 0;
	return width;
}

doca_error_t doca_flow_pipe_create(const struct doca_flow_pipe_cfg *shape, const struct doca_flow_fwd *forward,
				   const struct doca_flow_fwd *miss, struct doca_flow_pipe **made)
{
	LOCK;
	struct doca_flow_port *port = shape->port;
	struct doca_flow_pipe **root = shape->domain == DOCA_FLOW_PIPE_DOMAIN_EGRESS ? &port->egress : &port->ingress;
	struct doca_flow_pipe pipe = {.shape = *shape, .next = port->pipes};

	REQUIRE(shape->has_name && shape->room, "a pipe has a name, and room");
	REQUIRE(!shape->is_root || !*root, "a domain has one root");
	if (shape->type == DOCA_FLOW_PIPE_CONTROL) {
		REQUIRE(!shape->has_match && !shape->action_count && !forward && !miss,
			"a control pipe leaves everything to its entries");
	} else {
		REQUIRE(forward && (is_changeable(forward) || is_sound_forward(&pipe, forward)),
			"it cannot forward there");
		REQUIRE(!miss || (miss->type != DOCA_FLOW_FWD_PORT && miss->type != DOCA_FLOW_FWD_RSS &&
				  is_sound_forward(&pipe, miss)),
			"a miss is dropped, or goes to a pipe");
		if (take_templates(&pipe) != DOCA_SUCCESS)
			return DOCA_ERROR_INVALID_VALUE;
		/* The card's own limit, so no complaint. */
		if (width_of(&pipe.matched) > doca_model.widest_match)
			return DOCA_ERROR_INVALID_VALUE;
		pipe.forward = *forward;
		pipe.miss = miss ? *miss : pipe.miss;
	}
	pipe.bucket_mask = UINT32_MAX >> __builtin_clz(shape->room);
	pipe.buckets = make((pipe.bucket_mask + 1) * sizeof *pipe.buckets);
	*made = port->pipes = memcpy(make(sizeof pipe), &pipe, sizeof pipe);
	*root = shape->is_root ? *made : *root;
	return DOCA_SUCCESS;
}

void doca_flow_port_pipes_flush(struct doca_flow_port *port)
{
	LOCK;
	for (struct doca_flow_pipe *pipe; (pipe = port->pipes); unmake(pipe)) {
		port->pipes = pipe->next;
		while (pipe->entries)
			destroy_entry(pipe->entries);
		unmake(pipe->buckets);
	}
	port->ingress = port->egress = NULL;
	port->waiting = NULL;
	port->last_waiting = &port->waiting;
	port->outstanding = 0;
}
