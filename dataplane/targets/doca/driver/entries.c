/*
 * A rule's entries, added and removed in batches.
 *
 * A rule has one operation under way at a time. A completion only notes what happened, and
 * schedules the rule's next step. Adds may take their time. Removals are waited for, since a rule
 * must be gone before the host gives its port or its backend to another flow.
 */
#include <endian.h>

#include "driver.h"

enum {
	BATCHED = DOCA_FLOW_ENTRY_FLAGS_WAIT_FOR_BATCH,
	/* A switch that completes nothing in so many waits has failed. */
	WAIT_MICROSECONDS = 1000,
	MOST_WAITS = 1000,
	MOST_FAILED_REMOVALS = 3,
};

void schedule(struct rule *rule)
{
	struct lateen_driver *driver = rule->driver;

	if (rule->is_due)
		return;
	rule->is_due = true;
	rule->next_due = NULL;
	*driver->last_due = rule;
	driver->last_due = &rule->next_due;
}

void doom(struct rule *rule)
{
	rule->driver->doomed += !rule->is_doomed;
	rule->is_doomed = true;
	schedule(rule);
}

static void note_failure(struct rule *rule, bool of_removal)
{
	rule->driver->shared->failures++;
	if (of_removal && ++rule->failed_removals == MOST_FAILED_REMOVALS)
		rule->driver->has_failed = true;
	doom(rule);
}

void on_completion(struct doca_flow_pipe_entry *entry, uint16_t queue,
		   enum doca_flow_entry_status status, enum doca_flow_entry_op op, void *context)
{
	struct rule *rule = context;
	bool succeeded = status == DOCA_FLOW_ENTRY_STATUS_SUCCESS;

	(void)entry, (void)queue;
	if (rule == &rule->driver->fixtures) {
		/* Flushing a port may tell of these too. */
		if (op == DOCA_FLOW_ENTRY_OP_ADD) {
			rule->driver->outstanding--;
			rule->driver->has_failed |= !succeeded;
		}
		return;
	}
	if (op == DOCA_FLOW_ENTRY_OP_AGED) {
		doom(rule);
		return;
	}
	if (!rule->is_busy)
		return;
	rule->driver->outstanding--;
	rule->is_busy = false;
	if (!succeeded)
		note_failure(rule, op == DOCA_FLOW_ENTRY_OP_DEL);
	else if (op == DOCA_FLOW_ENTRY_OP_DEL)
		rule->entries[rule->part] = NULL;
	if (succeeded && rule->part == MATCHER)
		rule->is_matching = op == DOCA_FLOW_ENTRY_OP_ADD;
	schedule(rule);
}

static void take_completions(struct lateen_driver *driver, uint64_t timeout)
{
	if (driver->outstanding && !driver->has_failed)
		driver->has_failed |= failed(driver, doca_flow_entries_process(driver->manager, QUEUE, timeout, driver->outstanding),
					     "doca_flow_entries_process");
}

/* Until the queue can take so many more operations. False if the switch has failed. */
bool wait_for_room(struct lateen_driver *driver, unsigned room)
{
	for (unsigned waits = 0; driver->outstanding + room > QUEUE_DEPTH && !driver->has_failed; waits++) {
		take_completions(driver, WAIT_MICROSECONDS);
		driver->has_failed |= failed(driver, waits == MOST_WAITS ? DOCA_ERROR_TIME_OUT : DOCA_SUCCESS,
					     "waiting for completions");
	}
	return !driver->has_failed;
}

static uint16_t exit_of(const struct rule *rule)
{
	return rule->driver->ports[rule->flow.port ^ 1].id;
}

static doca_be32_t mark_of(const struct rule *rule)
{
	return htobe32(rule->outcome.fields[FIELD_TUNNEL] ? FIRST_TUNNEL + (rule - rule->driver->rules) : exit_of(rule));
}

static doca_error_t add_wrapper(struct rule *rule, struct doca_flow_pipe_entry **entry)
{
	word version = rule->outcome.fields[FIELD_TUNNEL];
	struct doca_flow_match match = {.meta.pkt_meta = mark_of(rule)};
	struct doca_flow_actions actions = {0};
	struct doca_flow_fwd out = {.type = DOCA_FLOW_FWD_PORT, .port_id = exit_of(rule)};

	put_tunnel(&actions, version, rule->outcome.fields);
	return doca_flow_pipe_basic_add_entry(QUEUE, rule->driver->tunnels, &match, version == 6,
					      &actions, NULL, &out, BATCHED, rule, entry);
}

static doca_error_t add_matcher(struct rule *rule, struct doca_flow_pipe_entry **entry)
{
	const struct flow *flow = &rule->flow;
	const struct outcome *outcome = &rule->outcome;
	const struct nf_pipe *own = &rule->driver->layout.pipes[flow->kind];
	const struct port *port = &rule->driver->ports[flow->port];
	struct doca_flow_match match = {0};
	struct doca_flow_actions actions = {.meta.pkt_meta = mark_of(rule)};
	struct doca_flow_monitor monitor = {.counter_type = DOCA_FLOW_RESOURCE_TYPE_NON_SHARED,
					    .aging_sec = AGEING_SECONDS};
	struct doca_flow_fwd forward = {.type = DOCA_FLOW_FWD_PIPE, .next_pipe = rule->driver->exits};

	put_fields(&match.outer, flow->kind, own->matches, flow->fields);
	put_fields(&actions.outer, flow->kind, own->rewrites, outcome->fields);
	if (own->polices) {
		/* Every entry of the pipe has a meter. Without a bucket, its colour is not asked. */
		monitor.meter_type = DOCA_FLOW_RESOURCE_TYPE_NON_SHARED;
		monitor.non_shared_meter.limit_type = own->in_bytes ? DOCA_FLOW_METER_LIMIT_TYPE_BYTES :
								      DOCA_FLOW_METER_LIMIT_TYPE_PACKETS;
		monitor.non_shared_meter.cir = most(outcome->meter.per_second, 1);
		monitor.non_shared_meter.cbs = most(outcome->meter.burst, 1);
	}
	if (outcome->verdict)
		forward = (struct doca_flow_fwd){.type = DOCA_FLOW_FWD_DROP};
	else if (outcome->meter.entry)
		forward.next_pipe = port->colours;
	return doca_flow_pipe_basic_add_entry(QUEUE, port->flows[flow->kind], &match, 0, &actions, &monitor,
					      &forward, BATCHED, rule, entry);
}

static void take_step(struct rule *rule)
{
	struct doca_flow_pipe_entry **entries = rule->entries, *entry = NULL;
	bool removes = rule->is_doomed;
	doca_error_t result;

	if (!rule->is_used || rule->is_busy || (!removes && entries[MATCHER]))
		return;
	if (removes && !entries[MATCHER] && !entries[WRAPPER]) {
		release(rule);
		return;
	}
	if (removes)
		rule->part = entries[MATCHER] ? MATCHER : WRAPPER;
	else
		rule->part = rule->outcome.fields[FIELD_TUNNEL] && !entries[WRAPPER] ? WRAPPER : MATCHER;
	if (!wait_for_room(rule->driver, 1))
		return;
	if (removes) {
		collect(rule);
		result = doca_flow_pipe_remove_entry(QUEUE, BATCHED, entries[rule->part]);
	} else {
		result = rule->part == WRAPPER ? add_wrapper(rule, &entry) : add_matcher(rule, &entry);
	}
	if (failed(rule->driver, result, removes ? "removing an entry" : "adding an entry")) {
		note_failure(rule, removes);
		return;
	}
	if (!removes)
		entries[rule->part] = entry;
	rule->is_busy = true;
	rule->driver->outstanding++;
}

static void take_steps(struct lateen_driver *driver)
{
	while (driver->due && !driver->has_failed) {
		struct rule *rule = driver->due;

		driver->due = rule->next_due;
		if (!driver->due)
			driver->last_due = &driver->due;
		rule->is_due = false;
		take_step(rule);
	}
}

/* Afterwards the switch has no rule that is doomed, even if that takes a restart. */
void synchronise(struct lateen_driver *driver)
{
	take_steps(driver);
	take_completions(driver, 0);
	for (take_steps(driver); driver->doomed && !driver->has_failed; take_steps(driver))
		wait_for_room(driver, QUEUE_DEPTH);
	if (driver->has_failed && driver->shared->is_up) {
		for (word number = 0; number < driver->extent; number++)
			collect(&driver->rules[number]);
		driver->shared->restarts++;
		stop_ports(driver);
		start_ports(driver);
	}
}
