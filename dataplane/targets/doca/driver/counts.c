/* What the switch has counted becomes the NF's counts, its entries' times, and the totals. */
#include "driver.h"

enum { RECEIVED = 0, SENT = 2 };

/* Replace the totals that were last read, and leave the differences in their place. */
static bool read_counter(struct doca_flow_pipe_entry *entry, word *packets, word *bytes, word news[2])
{
	struct doca_flow_resource_query query;

	if (doca_flow_resource_query_entry(entry, &query) != DOCA_SUCCESS)
		return false;
	news[0] = query.counter.total_pkts - *packets;
	news[1] = query.counter.total_bytes - *bytes;
	*packets += news[0];
	*bytes += news[1];
	return news[0] != 0;
}

void collect(struct rule *rule)
{
	const struct outcome *outcome = &rule->outcome;
	word news[2];

	if (!rule->is_matching || !read_counter(rule->entries[MATCHER], &rule->packets, &rule->bytes, news))
		return;
	struct lateen_host *host = rule->driver->host;
	word version = outcome->fields[FIELD_TUNNEL], wrapping = version == 4 ? 20 : version == 6 ? 40 : 0;

	host->verdicts[outcome->verdict] += news[0];
	for (unsigned place = 0; place < 2; place++) {
		host->traffic[rule->flow.port][RECEIVED + place] += news[place];
		if (!outcome->verdict)
			host->traffic[rule->flow.port ^ 1][SENT + place] += news[place] + place * wrapping * news[0];
	}
	for (const struct count *count = outcome->counts; count < outcome->counts + outcome->count_count; count++)
		if (count->address)
			host->add(host->arena, host->journal, count->address, count->size,
				  count->for_each * news[0] + count->adds_bytes * news[1]);
	for (word number = 0; number < outcome->premise_count; number++) {
		const struct premise *premise = &outcome->premises[number];
		struct lateen_table *table = premise->table;

		if (premise->entry && table->is_filled)
			table->uses[slot_of(table, premise->entry)] += news[0];
		if (premise->entry && premise->refreshes && table->seen)
			*(int64_t *)(premise->entry + table->seen) = *host->now;
	}
}

/* A rule's own counter has taken these for forwarded. */
void collect_red(struct lateen_driver *driver)
{
	struct lateen_host *host = driver->host;
	word news[2];

	for (unsigned number = 0; number < PORTS; number++) {
		struct port *port = &driver->ports[number];

		if (!port->red || !read_counter(port->red, &port->red_packets, &port->red_bytes, news))
			continue;
		host->verdicts[0] -= news[0];
		host->verdicts[driver->red_verdict] += news[0];
		host->traffic[number ^ 1][SENT] -= news[0];
		host->traffic[number ^ 1][SENT + 1] -= news[1];
	}
}
