/* Working a flow's rule out. */
#include "driver.h"

static bool run(const struct lateen_driver *driver, const struct flow *flow, bool conforms, struct outcome *outcome)
{
	const struct lateen_host *host = driver->host;
	struct resolution r;

	if (host->is_routed && !is_passing_through(host, flow))
		return false;
	memset(outcome, 0, sizeof *outcome);
	memcpy(outcome->fields, flow->fields, sizeof flow->fields);
	memset(r.cells, 0, host->nf->cells * sizeof(word));
	outcome->fields[FIELD_CONFORMS] = conforms;
	outcome->fields[FIELD_INGRESS] = host->numbers[flow->port];
	r.host = host, r.outcome = outcome, r.fields = outcome->fields;
	r.is_refused = false, r.is_adopting = driver->is_adopting;
	outcome->verdict = host->nf->resolvers[flow->kind](&r);
	/* A rule sends only by the other port. A code below 0 chooses one. */
	if (-outcome->verdict == host->numbers[flow->port ^ 1] + 1 && !host->is_routed)
		outcome->way = -outcome->verdict, outcome->verdict = 0;
	if (r.is_refused || outcome->verdict)
		return !r.is_refused && (int64_t)outcome->verdict > 0;
	return !host->is_down[flow->port ^ 1] && (!host->is_routed || route(host, flow, outcome));
}

bool resolve(const struct lateen_driver *driver, const struct flow *flow, struct outcome *outcome)
{
	struct outcome red;

	if (!run(driver, flow, true, outcome))
		return false;
	if (!outcome->meter.entry)
		return true;
	/* All that the switch can do after a meter is to pass what conforms, and drop the rest. */
	if (outcome->verdict || outcome->count_count || outcome->meter.in_bytes != driver->layout.pipes[flow->kind].in_bytes)
		return false;
	if (!run(driver, flow, false, &red) || !red.verdict || red.count_count)
		return false;
	outcome->meter.verdict = red.verdict;
	return memcmp(red.premises, outcome->premises, sizeof red.premises) == 0;
}
