/* Entries. An operation takes effect only when it completes, and may be made to fail or to wait. */
#include "model.h"

enum { NANOSECONDS = 1000000000 };

static uint64_t chance(uint64_t below)
{
	doca_model.random = doca_model.random * 6364136223846793005 + 1442695040888963407;
	return (doca_model.random >> 33) % below;
}

struct doca_flow_pipe_entry **bucket_for(struct doca_flow_pipe *pipe, const struct doca_flow_match *key)
{
	uint32_t words[sizeof *key / 4];
	uint64_t digest = 0;

	memcpy(words, key, sizeof words);
	for (size_t place = 0; place < sizeof words / 4; place++)
		digest = (digest ^ digest >> 32 ^ words[place]) * 0x9e3779b97f4a7c15;
	return &pipe->buckets[digest >> 32 & pipe->bucket_mask];
}

static void account(const struct doca_flow_pipe_entry *entry, int change)
{
	struct doca_flow_port *port = entry->pipe->shape.port;

	entry->pipe->count += change;
	port->action_bytes += change * DOCA_FLOW_MAX_ENTRY_ACTIONS_MEM_SIZE * !!entry->pipe->shape.action_count;
	port->resources[DOCA_FLOW_RESOURCE_COUNTER] += change * (entry->monitor.counter_type || entry->monitor.aging_sec);
	port->resources[DOCA_FLOW_RESOURCE_METER] += change * !!entry->monitor.meter_type;
	port->resources[DOCA_FLOW_RESOURCE_RSS] += change * (entry->forward.type == DOCA_FLOW_FWD_RSS);
	port->resources[DOCA_FLOW_RESOURCE_ENCAP] += change * !!entry->actions.encap_type;
	doca_model.entries += change * !!entry->pipe->shape.action_count;
}

void destroy_entry(struct doca_flow_pipe_entry *entry)
{
	struct doca_flow_pipe_entry **link = bucket_for(entry->pipe, &entry->match);

	while (*link != entry)
		link = &(*link)->next_in_bucket;
	*link = entry->next_in_bucket;
	*entry->previous = entry->next;
	if (entry->next)
		entry->next->previous = entry->previous;
	account(entry, -1);
	unmake(entry);
}

static doca_error_t check_queue(const struct doca_flow_port *port, uint16_t queue, uint32_t flags)
{
	REQUIRE(queue < model.config.queues, "there is no such queue");
	REQUIRE(flags != (DOCA_FLOW_ENTRY_FLAGS_NO_WAIT | DOCA_FLOW_ENTRY_FLAGS_WAIT_FOR_BATCH), "the flags conflict");
	REQUIRE(!model.is_calling_back, "the model takes no operation from a callback");
	REQUIRE(port->outstanding < model.config.depth, "the queue is full");
	if (doca_model.reset_after && --doca_model.reset_after == 0)
		model.ports[0]->is_reset = true;
	return port->is_reset ? DOCA_ERROR_DRIVER : DOCA_SUCCESS;
}

static void enqueue(struct doca_flow_pipe_entry *entry, enum entry_state state)
{
	struct doca_flow_port *port = entry->pipe->shape.port;

	entry->state = state;
	entry->delay = chance(doca_model.most_delay + 1);
	entry->next_waiting = NULL;
	*port->last_waiting = entry;
	port->last_waiting = &entry->next_waiting;
	port->outstanding++;
}

static doca_error_t add(uint16_t queue, uint32_t flags, const struct doca_flow_pipe_entry *wanted,
			struct doca_flow_pipe_entry **made)
{
	LOCK;
	struct doca_flow_pipe *pipe = wanted->pipe;
	struct doca_flow_port *port = pipe->shape.port;
	struct doca_flow_pipe_entry **bucket = bucket_for(pipe, &wanted->match), *entry;
	doca_error_t result = check_queue(port, queue, flags);

	if (result != DOCA_SUCCESS)
		return result;
	REQUIRE(is_sound_forward(pipe, &wanted->forward), "it cannot forward there");
	REQUIRE(pipe->count < pipe->shape.room, "the pipe was made for fewer entries");
	for (entry = *bucket; entry; entry = entry->next_in_bucket)
		REQUIRE(memcmp(&entry->match, &wanted->match, sizeof entry->match) ||
				memcmp(&entry->mask, &wanted->mask, sizeof entry->mask),
			"the pipe has an entry with this match");
	/* A full switch may say so now, or in the completion. */
	if (doca_model.room && doca_model.entries >= doca_model.room && pipe->shape.action_count && chance(2))
		return DOCA_ERROR_NO_MEMORY;
	entry = memcpy(make(sizeof *entry), wanted, sizeof *entry);
	if (entry->forward.type == DOCA_FLOW_FWD_RSS)
		memcpy(entry->queues, entry->forward.rss.queues_array, entry->forward.rss.nr_queues * sizeof *entry->queues);
	entry->next_in_bucket = *bucket, *bucket = entry;
	entry->next = pipe->entries, entry->previous = &pipe->entries, pipe->entries = entry;
	if (entry->next)
		entry->next->previous = &entry->next;
	account(entry, 1);
	enqueue(entry, ADDING);
	if (made)
		*made = entry;
	REQUIRE(port->action_bytes <= port->config.action_bytes, "the port has too little memory for actions");
	for (unsigned kind = 0; kind < RESOURCES; kind++)
		REQUIRE(port->resources[kind] <= port->config.resources[kind],
			"the port has reserved too few meters, counters, RSS or encapsulation resources");
	return DOCA_SUCCESS;
}

/* The template, with the entry's own values in its changeable fields. */
static void fill_in(void *result, const void *template, const void *own, const void *changeable, size_t size)
{
	const uint8_t *usual = template, *given = own, *mask = changeable;

	for (size_t place = 0; place < size; place++)
		((uint8_t *)result)[place] = mask[place] ? given[place] : usual[place];
}

doca_error_t doca_flow_pipe_basic_add_entry(uint16_t queue, struct doca_flow_pipe *pipe,
					    const struct doca_flow_match *match, uint8_t action,
					    const struct doca_flow_actions *actions, const struct doca_flow_monitor *monitor,
					    const struct doca_flow_fwd *forward, uint32_t flags, void *context,
					    struct doca_flow_pipe_entry **made)
{
	const struct doca_flow_pipe_cfg *shape = &pipe->shape;
	struct doca_flow_pipe_entry entry = {.pipe = pipe, .action = action, .context = context, .monitor = shape->monitor};
	bool chooses_way = is_changeable(&pipe->forward);

	REQUIRE(shape->type == DOCA_FLOW_PIPE_BASIC, "the pipe is not a basic one");
	REQUIRE(header_is_within(&match->outer, &pipe->changeable.outer) &&
			(!match->meta.pkt_meta || pipe->changeable.meta.pkt_meta),
		"it matches a field that is not changeable");
	REQUIRE(chooses_way == (forward != NULL), "an entry forwards if, and only if, its pipe leaves that open");
	REQUIRE(shape->action_count ? actions && action < shape->action_count : !actions && !action,
		"the pipe has no such action");
	fill_in(&entry.match, &shape->match, match, &pipe->changeable, sizeof entry.match);
	mask_bytes(&entry.match, &entry.match, &pipe->matched, sizeof entry.match);
	if (actions) {
		const struct doca_flow_actions *given = &pipe->given[action];
		struct doca_flow_header_format tunnel = actions->encap_cfg.encap.outer;

		tunnel.eth.type ^= shape->actions[action].encap_cfg.encap.outer.eth.type;
		REQUIRE(header_is_within(&actions->outer, &given->outer) &&
				header_is_within(&tunnel, &given->encap_cfg.encap.outer) &&
				(!actions->meta.pkt_meta || given->meta.pkt_meta),
			"it writes a field that is not changeable");
		fill_in(&entry.actions, &shape->actions[action], actions, given, sizeof entry.actions);
	}
	if (shape->monitor.meter_type) {
		REQUIRE(monitor && monitor->non_shared_meter.cir && monitor->non_shared_meter.cbs, "its meter has no rate");
		REQUIRE(monitor->non_shared_meter.limit_type == shape->monitor.non_shared_meter.limit_type,
			"its meter's unit is not the pipe's");
		entry.monitor.non_shared_meter = monitor->non_shared_meter;
		entry.tokens = (__int128)monitor->non_shared_meter.cbs * NANOSECONDS;
	}
	REQUIRE(!monitor || !monitor->meter_type || shape->monitor.meter_type, "the pipe has no meters");
	entry.forward = chooses_way ? *forward : pipe->forward;
	return add(queue, flags, &entry, made);
}

doca_error_t doca_flow_pipe_control_add_entry(uint16_t queue, struct doca_flow_pipe *pipe,
					      const struct doca_flow_match *match, const struct doca_flow_match *mask,
					      const struct doca_flow_match_condition *condition,
					      const struct doca_flow_actions *actions, const struct doca_flow_actions *actions_mask,
					      const struct doca_flow_action_descs *descriptions,
					      const struct doca_flow_monitor *monitor, uint32_t priority,
					      const struct doca_flow_fwd *forward, void *context, struct doca_flow_pipe_entry **made)
{
	struct doca_flow_pipe_entry entry = {.pipe = pipe, .priority = priority, .context = context};

	REQUIRE(pipe->shape.type == DOCA_FLOW_PIPE_CONTROL, "the pipe is not a control one");
	REQUIRE(!condition && !actions && !actions_mask && !descriptions, "the model's control entries only choose a way");
	REQUIRE(forward && priority < MOST_PRIORITIES, "it needs a way, and a priority below 8");
	if (mask)
		memcpy(&entry.mask, mask, sizeof *mask);
	/* A type selects all of its header, whatever its value. */
	entry.mask.outer.l3_type = entry.mask.outer.l3_type ? -1 : 0;
	entry.mask.outer.l4_type_ext = entry.mask.outer.l4_type_ext ? -1 : 0;
	mask_bytes(&entry.match, match, &entry.mask, sizeof *match);
	REQUIRE(memcmp(&entry.match, match, sizeof *match) == 0, "it matches bits outside its mask");
	entry.monitor = monitor ? *monitor : entry.monitor;
	entry.forward = *forward;
	return add(queue, DOCA_FLOW_ENTRY_FLAGS_NO_WAIT, &entry, made);
}

doca_error_t doca_flow_pipe_remove_entry(uint16_t queue, uint32_t flags, struct doca_flow_pipe_entry *entry)
{
	LOCK;
	doca_error_t result = check_queue(entry->pipe->shape.port, queue, flags);

	REQUIRE(entry->state == ACTIVE || entry->state == FAILED, "the entry's last operation has not completed");
	if (result == DOCA_SUCCESS)
		enqueue(entry, REMOVING);
	return result;
}

static void call_back(struct doca_flow_pipe_entry *entry, bool succeeds, enum doca_flow_entry_op op)
{
	model.is_calling_back = true;
	model.config.callback(entry, 0, succeeds ? DOCA_FLOW_ENTRY_STATUS_SUCCESS : DOCA_FLOW_ENTRY_STATUS_ERROR, op,
			      entry->context);
	model.is_calling_back = false;
}

static void complete(struct doca_flow_pipe_entry *entry)
{
	bool adds = entry->state == ADDING, is_rules = entry->pipe->shape.action_count;
	bool fails = doca_model.fail_one_in && chance(doca_model.fail_one_in) == 0;
	bool succeeds = !is_rules || !(fails || (adds && doca_model.room && doca_model.entries > doca_model.room));

	entry->is_in_switch = succeeds ? adds : entry->is_in_switch;
	entry->state = entry->is_in_switch ? ACTIVE : FAILED;
	entry->last_hit = adds ? model.now : entry->last_hit;
	call_back(entry, succeeds, adds ? DOCA_FLOW_ENTRY_OP_ADD : DOCA_FLOW_ENTRY_OP_DEL);
	if (succeeds && !adds)
		destroy_entry(entry);
}

doca_error_t doca_flow_entries_process(struct doca_flow_port *port, uint16_t queue, uint64_t timeout, uint32_t most)
{
	LOCK;
	REQUIRE(queue < model.config.queues && !model.is_calling_back, "there is no such queue, or this is a callback");
	REQUIRE(most || !timeout, "without a number of entries, it would wait for the whole timeout");
	if (port->is_reset)
		return DOCA_ERROR_DRIVER;
	/* A queue completes in order. */
	for (struct doca_flow_pipe_entry *entry; most-- && (entry = port->waiting);) {
		if (entry->delay) {
			entry->delay--;
			break;
		}
		port->waiting = entry->next_waiting;
		port->last_waiting = port->waiting ? port->last_waiting : &port->waiting;
		port->outstanding--;
		complete(entry);
	}
	return DOCA_SUCCESS;
}

doca_error_t doca_flow_resource_query_entry(struct doca_flow_pipe_entry *entry, struct doca_flow_resource_query *query)
{
	LOCK;
	REQUIRE(entry->is_in_switch && entry->monitor.counter_type, "the entry is not in the switch, or has no counter");
	query->counter.total_pkts = entry->packets;
	query->counter.total_bytes = entry->bytes;
	return entry->pipe->shape.port->is_reset ? DOCA_ERROR_DRIVER : DOCA_SUCCESS;
}

int doca_flow_aging_handle(struct doca_flow_port *port, uint16_t queue, uint64_t quota, uint64_t most)
{
	LOCK;
	int aged = 0;

	(void)queue, (void)quota, (void)most;
	for (struct doca_flow_pipe *pipe = port->pipes; pipe; pipe = pipe->next) {
		int64_t idle = (int64_t)pipe->shape.monitor.aging_sec * NANOSECONDS;

		for (struct doca_flow_pipe_entry *entry = idle ? pipe->entries : NULL; entry; entry = entry->next) {
			if (entry->state == ACTIVE && !entry->has_aged && model.now - entry->last_hit >= idle) {
				entry->has_aged = true;
				call_back(entry, true, DOCA_FLOW_ENTRY_OP_AGED);
				aged++;
			}
		}
	}
	return aged ? aged : -1;
}
