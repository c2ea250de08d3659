/* Running a resolver, and noting all that its answer rests on. */
#include "driver.h"

word digest_of_size(const struct lateen_host *host, const struct lateen_table *table)
{
	return mixed(host->seed, (word)table);
}

word digest_of_key(const struct lateen_host *host, const struct lateen_table *table, word side,
		   const word *key)
{
	word digest = mixed(digest_of_size(host, table), side + 1);

	for (word place = 0; place < table->key_words; place++)
		digest = mixed(digest, key[place]);
	return digest;
}

static void assume(struct resolution *r, struct premise premise)
{
	struct outcome *outcome = r->outcome;

	for (word number = 0; number < outcome->premise_count; number++)
		if (memcmp(&outcome->premises[number], &premise, sizeof premise) == 0)
			return;
	if (outcome->premise_count == MOST_PREMISES)
		refuse(r);
	else
		outcome->premises[outcome->premise_count++] = premise;
}

word look_up(struct resolution *r, unsigned number, unsigned side, const word *key, bool refreshes)
{
	struct lateen_table *table = &r->host->tables[number];
	word entry = r->host->find(r->host->arena, table->geometry, side, key);

	if (entry && table->is_filled && !table->holds[slot_of(table, entry)])
		return refuse(r);
	assume(r, (struct premise){digest_of_key(r->host, table, side, key), entry, refreshes, table});
	return entry;
}

word entries_in(struct resolution *r, unsigned number)
{
	struct lateen_table *table = &r->host->tables[number];

	assume(r, (struct premise){.digest = digest_of_size(r->host, table), .table = table});
	return load(table->count, 8);
}

void count_in(struct resolution *r, word address, word size, word for_each, bool adds_bytes)
{
	struct outcome *outcome = r->outcome;

	if (outcome->count_count == MOST_COUNTS)
		refuse(r);
	else
		outcome->counts[outcome->count_count++] = (struct count){address, size, for_each, adds_bytes};
}

void police(struct resolution *r, word entry, word per_second, word burst, bool in_bytes)
{
	if (r->outcome->meter.entry)
		refuse(r);
	r->outcome->meter = (struct meter){entry, per_second, burst, in_bytes, 0};
}

static bool run(const struct lateen_host *host, const struct flow *flow, bool conforms, struct outcome *outcome)
{
	struct resolution r;

	memset(outcome, 0, sizeof *outcome);
	memcpy(outcome->fields, flow->fields, sizeof flow->fields);
	memset(r.cells, 0, lateen_nf.cells * sizeof(word));
	outcome->fields[FIELD_CONFORMS] = conforms;
	r.host = host, r.is_refused = false, r.outcome = outcome, r.fields = outcome->fields;
	outcome->verdict = lateen_nf.pipes[flow->kind].resolve(&r);
	return !r.is_refused;
}

bool resolve(const struct lateen_host *host, const struct flow *flow, struct outcome *outcome)
{
	struct outcome red;

	if (!run(host, flow, true, outcome))
		return false;
	if (!outcome->meter.entry)
		return true;
	/* All that the switch can do after a meter is to pass what conforms, and drop the rest. */
	if (outcome->verdict || outcome->count_count || outcome->meter.in_bytes != lateen_nf.pipes[flow->kind].in_bytes)
		return false;
	if (!run(host, flow, false, &red) || !red.verdict || red.count_count)
		return false;
	outcome->meter.verdict = red.verdict;
	return memcmp(red.premises, outcome->premises, sizeof red.premises) == 0;
}
