/* What a resolver calls, to note all that its answer rests on. It is linked with nf.c. */
#include "resolver.h"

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

	if (entry && table->is_filled && !r->is_adopting && !table->holds[slot_of(table, entry)])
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
