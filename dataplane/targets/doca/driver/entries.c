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
	/* A port that completes nothing in so many waits has failed. */
	WAIT_MICROSECONDS = 1000,
	MOST_WAITS = 1000,
	MOST_FAILED_REMOVALS = 3,
};

static struct port *port_of(const struct rule *rule, enum part part)
{
	return &rule->driver->ports[rule->flow.port ^ (part == WRAPPER)];
}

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
	rule->driver->host->failures++;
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
			port_of(rule, MATCHER)->outstanding--;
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
	port_of(rule, rule->part)->outstanding--;
	rule->is_busy = false;
	if (!succeeded)
		note_failure(rule, op == DOCA_FLOW_ENTRY_OP_DEL);
	else if (op == DOCA_FLOW_ENTRY_OP_DEL)
		rule->entries[rule->part] = NULL;
	if (succeeded && rule->part == MATCHER)
		rule->is_matching = op == DOCA_FLOW_ENTRY_OP_ADD;
	schedule(rule);
}

static void take_completions(struct lateen_driver *driver, struct port *port, uint64_t timeout)
{
	if (port->outstanding && !driver->has_failed)
		driver->has_failed |= failed(driver, doca_flow_entries_process(port->port, QUEUE, timeout, port->outstanding),
					     "doca_flow_entries_process");
}

/* Until the queue can take so many more operations. False if the port has failed. */
bool wait_for_room(struct lateen_driver *driver, struct port *port, unsigned room)
{
	for (unsigned waits = 0; port->outstanding + room > QUEUE_DEPTH && !driver->has_failed; waits++) {
		take_completions(driver, port, WAIT_MICROSECONDS);
		driver->has_failed |= failed(driver, waits == MOST_WAITS ? DOCA_ERROR_TIME_OUT : DOCA_SUCCESS,
					     "waiting for completions");
	}
	return !driver->has_failed;
}

static doca_be32_t mark_of(const struct rule *rule)
{
	return rule->outcome.fields[FIELD_TUNNEL] ? htobe32(rule - rule->driver->rules + 1) : 0;
}

static doca_error_t add_wrapper(struct rule *rule, struct doca_flow_pipe_entry **entry)
{
	word version = rule->outcome.fields[FIELD_TUNNEL];
	struct doca_flow_match match = {.meta.pkt_meta = mark_of(rule)};
	struct doca_flow_actions actions = {0};

	put_tunnel(&actions, version, rule->outcome.fields);
	return doca_flow_pipe_basic_add_entry(QUEUE, port_of(rule, WRAPPER)->tunnels, &match, version == 6,
					      &actions, NULL, NULL, BATCHED, rule, entry);
}

static doca_error_t add_matcher(struct rule *rule, struct doca_flow_pipe_entry **entry)
{
	const struct flow *flow = &rule->flow;
	const struct outcome *outcome = &rule->outcome;
	const struct nf_pipe *own = &lateen_nf.pipes[flow->kind];
	const struct port *port = port_of(rule, MATCHER);
	struct doca_flow_match match = {0};
	struct doca_flow_actions actions = {.meta.pkt_meta = mark_of(rule)};
	struct doca_flow_monitor monitor = {.counter_type = DOCA_FLOW_RESOURCE_TYPE_NON_SHARED,
					    .aging_sec = AGEING_SECONDS};
	struct doca_flow_fwd forward = {.type = DOCA_FLOW_FWD_PORT, .port_id = flow->port ^ 1};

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
		forward = (struct doca_flow_fwd){.type = DOCA_FLOW_FWD_PIPE, .next_pipe = port->colours};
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
		rule->part = mark_of(rule) && !entries[WRAPPER] ? WRAPPER : MATCHER;
	if (!wait_for_room(rule->driver, port_of(rule, rule->part), 1))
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
	port_of(rule, rule->part)->outstanding++;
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
	for (unsigned number = 0; number < PORTS; number++)
		take_completions(driver, &driver->ports[number], 0);
	for (take_steps(driver); driver->doomed && !driver->has_failed; take_steps(driver))
		for (unsigned number = 0; number < PORTS; number++)
			wait_for_room(driver, &driver->ports[number], QUEUE_DEPTH);
	if (driver->has_failed && driver->is_up) {
		for (word number = 0; number < driver->extent; number++)
			collect(&driver->rules[number]);
		driver->host->restarts++;
		stop_ports(driver);
		start_ports(driver);
	}
}
