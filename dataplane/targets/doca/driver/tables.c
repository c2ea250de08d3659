/* Following what the host does to its tables, and what the residency policy decides. */
#include "driver.h"

enum event { FOUND, INSERTED, REMOVED, DUE };

#define IS_NEW 0x80000000u

static void log_use(struct lateen_table *table, uint32_t record)
{
	if (table->is_filled && table->log_length < LOG_SIZE) {
		table->log[table->log_length++] = record;
		table->driver->host->logged++;
	}
}

/* The slot may be another flow's before the rule is gone. */
static void orphan(struct rule *rule, const struct lateen_table *table, word entry)
{
	struct outcome *outcome = &rule->outcome;

	for (word number = 0; number < outcome->premise_count; number++)
		if (outcome->premises[number].entry == entry)
			outcome->premises[number].entry = 0;
	for (word number = 0; number < outcome->count_count; number++)
		if (outcome->counts[number].address - entry < table->stride)
			outcome->counts[number].address = 0;
	doom(rule);
}

static void tell_rules(struct lateen_table *table, word entry, enum event event)
{
	struct lateen_driver *driver = table->driver;

	for (word side = 0; side < table->sides; side++) {
		const word *key = (const word *)entry + side * table->key_words;
		word digest = digest_of_key(driver->host, table, side, key);

		FOR_EACH_LINK(link, driver, digest) {
			collect(link->rule);
			if (event == REMOVED)
				orphan(link->rule, table, entry);
			else if (event != DUE)
				suspect(link->rule);
		}
	}
}

static void let_go(struct lateen_table *table, word slot)
{
	table->held -= table->holds[slot];
	table->holds[slot] = 0;
}

word lateen_driver_watch(struct lateen_table *table, word event, word entry)
{
	word slot = slot_of(table, entry), size = digest_of_size(table->driver->host, table);

	if (event != FOUND || table->is_written)
		tell_rules(table, entry, event);
	if (event == INSERTED || event == REMOVED)
		FOR_EACH_LINK(link, table->driver, size)
			suspect(link->rule);
	if (event == INSERTED || event == FOUND)
		log_use(table, slot | (event == INSERTED ? IS_NEW : 0));
	if (event == REMOVED && table->is_filled)
		let_go(table, slot);
	return 0;
}

/* An entry's rules come with its next packets. */
word lateen_driver_install(struct lateen_table *table, const uint32_t *slots, word count)
{
	for (const uint32_t *slot = slots; slot < slots + count && table->held < table->capacity; slot++) {
		bool is_live = (int32_t)load(table->entries + *slot * table->stride + table->idle, 4) > 0;

		if (is_live && !table->holds[*slot]) {
			table->holds[*slot] = 1;
			table->uses[*slot] = 0;
			table->held++;
		}
	}
	return 0;
}

word lateen_driver_evict(struct lateen_table *table, const uint32_t *slots, word count)
{
	for (const uint32_t *slot = slots; slot < slots + count; slot++) {
		if (table->holds[*slot])
			tell_rules(table, table->entries + *slot * table->stride, FOUND);
		let_go(table, *slot);
	}
	settle(table->driver);
	return 0;
}

word lateen_driver_turn_log(struct lateen_table *table)
{
	uint32_t *full = table->log;

	table->driver->host->logged -= table->log_length;
	table->log = table->other_log, table->other_log = full;
	table->other_length = table->log_length, table->log_length = 0;
	return 0;
}
