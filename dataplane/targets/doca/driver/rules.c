/* Rules: learning them from missed packets, and checking them when their premises may change. */
#include "driver.h"

static void chain(struct rule *rule, struct link *link, word digest)
{
	struct link **head = &rule->driver->chains[digest & rule->driver->chain_mask];

	*link = (struct link){digest, rule, *head, head};
	if (link->next)
		link->next->previous = &link->next;
	*head = link;
}

static void unchain(struct link *link)
{
	*link->previous = link->next;
	if (link->next)
		link->next->previous = link->previous;
}

static word digest_of_flow(const struct lateen_driver *driver, const struct flow *flow)
{
	word digest = mixed(~driver->host->seed, flow->kind * PORTS + flow->port);

	for (enum field field = 0; field < HEADER_FIELDS; field++)
		digest = mixed(digest, flow->fields[field]);
	return digest;
}

static bool is_stateless(const struct outcome *outcome)
{
	for (word number = 0; number < outcome->premise_count; number++)
		if (outcome->premises[number].entry && outcome->premises[number].table->is_filled)
			return false;
	return true;
}

static void enter(struct rule *rule, const struct outcome *outcome)
{
	rule->outcome = *outcome;
	rule->driver->stateless += rule->is_stateless = is_stateless(outcome);
	chain(rule, &rule->by_flow, digest_of_flow(rule->driver, &rule->flow));
	for (word number = 0; number < outcome->premise_count; number++)
		chain(rule, &rule->by_premise[number], outcome->premises[number].digest);
}

static void leave(struct rule *rule)
{
	rule->driver->stateless -= rule->is_stateless;
	unchain(&rule->by_flow);
	for (word number = 0; number < rule->outcome.premise_count; number++)
		unchain(&rule->by_premise[number]);
}

/* No residency policy judges a flow that has no entry. It gets a rule at its second packet. */
static bool admits_stateless(struct lateen_driver *driver, word digest)
{
	word *last = &driver->missed[digest & driver->chain_mask], before = *last;

	*last = digest;
	return before == digest && driver->stateless < driver->host->flows;
}

/* A bucket has one meter, and all meters drop for one reason. */
static bool admits_meter(struct lateen_driver *driver, const struct outcome *outcome)
{
	for (word number = 0; number < outcome->premise_count; number++)
		if (outcome->premises[number].entry == outcome->meter.entry)
			FOR_EACH_LINK(link, driver, outcome->premises[number].digest)
				if (link->rule->outcome.meter.entry == outcome->meter.entry)
					return false;
	if (!driver->red_verdict)
		driver->red_verdict = outcome->meter.verdict;
	return driver->red_verdict == outcome->meter.verdict;
}

void learn(struct lateen_driver *driver, const struct flow *flow)
{
	word digest = digest_of_flow(driver, flow);
	struct outcome outcome;

	if (!driver->ports[flow->port].flows[flow->kind])
		return;
	FOR_EACH_LINK(link, driver, digest)
		if (memcmp(&link->rule->flow, flow, sizeof *flow) == 0)
			return;
	if (driver->shared->rules == driver->layout.room || !resolve(driver, flow, &outcome))
		return;
	if (is_stateless(&outcome) && !admits_stateless(driver, digest))
		return;
	if (outcome.meter.entry && !admits_meter(driver, &outcome))
		return;
	struct rule *rule = driver->free ? driver->free : &driver->rules[driver->extent++];

	driver->free = rule->next_free;
	rule->next_free = NULL;
	rule->driver = driver, rule->flow = *flow, rule->is_used = true;
	enter(rule, &outcome);
	driver->shared->rules++;
	schedule(rule);
}

/* For a new host. The rule stays in the switch if that host's would do the same. */
void reinterpret(struct rule *rule)
{
	struct outcome *before = &rule->outcome, now;
	bool forwards = !before->verdict && !before->meter.entry;

	if (!forwards || !resolve(rule->driver, &rule->flow, &now) || now.verdict || now.meter.entry ||
	    memcmp(now.fields, before->fields, sizeof now.fields)) {
		/* Its last counts must touch nothing that was the former host's. */
		now = (struct outcome){.fields[FIELD_TUNNEL] = before->fields[FIELD_TUNNEL]};
		rule->is_matching &= forwards;
		doom(rule);
	}
	leave(rule);
	enter(rule, &now);
}

/* Once the switch has none of its entries. It may still be in the lists of what is pending. */
void release(struct rule *rule)
{
	struct lateen_driver *driver = rule->driver;

	leave(rule);
	driver->shared->rules--;
	driver->doomed -= rule->is_doomed;
	rule->is_used = rule->is_busy = rule->is_matching = rule->is_doomed = false;
	rule->entries[WRAPPER] = rule->entries[MATCHER] = NULL;
	rule->packets = rule->bytes = rule->failed_removals = 0;
	rule->next_free = driver->free;
	driver->free = rule;
}

void suspect(struct rule *rule)
{
	if (rule->is_used && !rule->is_suspect) {
		rule->is_suspect = true;
		rule->next_suspect = rule->driver->suspects;
		rule->driver->suspects = rule;
	}
}

/* Between packets: afterwards, the switch does nothing that the host would not. */
void settle(struct lateen_driver *driver)
{
	for (struct rule *rule; (rule = driver->suspects);) {
		struct outcome now;

		driver->suspects = rule->next_suspect;
		rule->is_suspect = false;
		if (rule->is_used && !(resolve(driver, &rule->flow, &now) &&
				       memcmp(&now, &rule->outcome, sizeof now) == 0))
			doom(rule);
	}
	if (driver->due || driver->has_failed || driver->outstanding)
		synchronise(driver);
}
