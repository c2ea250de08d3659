/* What the driver's own files share. */
#ifndef DRIVER_H
#define DRIVER_H

#include <doca_dev.h>
#include <doca_error.h>
#include <doca_flow.h>

#include "resolver.h"

enum {
	QUEUE = 0,
	QUEUE_DEPTH = 128,
	/* A rule that no packet has used for so long is removed. */
	AGEING_SECONDS = 30,
	/* No frame of the shortest IPv4 datagram that a tunnel takes has padding. */
	SHORTEST_WRAPPED = 46,
	ANY_LENGTH = 0xffff,
};

/* The packets that one rule is for. Fields that its pipe does not match are 0. */
struct flow {
	word port, kind, fields[HEADER_FIELDS];
};

/* A place in a chain of those with like digests. */
struct link {
	word digest;
	struct rule *rule;
	struct link *next, **previous;
};

/* A rule has one or two entries in the switch. They are added in this order. */
enum part { WRAPPER, MATCHER, PARTS };

struct rule {
	struct lateen_driver *driver;
	struct flow flow;
	struct outcome outcome;
	struct link by_flow, by_premise[MOST_PREMISES];

	struct doca_flow_pipe_entry *entries[PARTS];
	/* While `is_busy`, an operation on this part is under way. */
	enum part part;
	bool is_used, is_busy, is_matching, is_doomed, is_suspect, is_due, is_stateless;
	unsigned failed_removals;
	/* What its counter had when it was last read. */
	word packets, bytes;
	struct rule *next_suspect, *next_due, *next_free;
};

struct port {
	struct doca_dev *device;
	struct doca_flow_port *port;
	struct doca_flow_pipe *flows[KINDS], *colours, *tunnels;
	struct doca_flow_pipe_entry *red;
	word red_packets, red_bytes;
	unsigned outstanding;
};

struct lateen_driver {
	struct lateen_host *host;
	struct port ports[PORTS];
	bool is_wanted, is_initialised, is_up, has_failed;
	/* It stands for the pipes' fixed entries in completions. */
	struct rule fixtures;

	struct rule *rules, *free, *suspects, *due, **last_due;
	word room, extent, doomed, stateless;
	/* One set of chains, for flows and premises alike; and the flows that have missed once. */
	struct link **chains;
	word *missed, chain_mask;
	/* The verdict for what a meter marks red. */
	word red_verdict;
};

static inline word mixed(word digest, word value)
{
	digest = (digest ^ value) * 0x9e3779b97f4a7c15;
	return digest ^ digest >> 29;
}

static inline bool is_ipv6(word kind) { return kind == KIND_TCP6 || kind == KIND_UDP6; }
static inline bool is_tcp(word kind) { return kind == KIND_TCP4 || kind == KIND_TCP6; }

/* fields.c */
bool flow_of(const struct lateen_packet *packet, struct flow *flow);
void put_fields(struct doca_flow_header_format *format, word kind, uint32_t which, const word *values);
void put_tunnel(struct doca_flow_actions *actions, word version, const word *values);

/* ports.c. With `ok` and `driver` in scope, TRY makes no call after one has failed. */
#define TRY(call) (ok = ok && !failed(driver, call, #call))

bool failed(struct lateen_driver *driver, doca_error_t result, const char *what);
bool open_device(struct lateen_driver *driver, struct port *port, const char *name);
bool start_ports(struct lateen_driver *driver);
void stop_ports(struct lateen_driver *driver);

/* pipes.c */
bool build_pipes(struct lateen_driver *driver, unsigned number);

/* entries.c */
void on_completion(struct doca_flow_pipe_entry *entry, uint16_t queue,
		   enum doca_flow_entry_status status, enum doca_flow_entry_op op, void *context);
bool wait_for_room(struct lateen_driver *driver, struct port *port, unsigned room);
void schedule(struct rule *rule);
void doom(struct rule *rule);
void synchronise(struct lateen_driver *driver);

/* counts.c */
void collect(struct rule *rule);
void collect_red(struct lateen_driver *driver);

/* resolving.c */
word digest_of_key(const struct lateen_host *host, const struct lateen_table *table, word side,
		   const word *key);
word digest_of_size(const struct lateen_host *host, const struct lateen_table *table);
bool resolve(const struct lateen_host *host, const struct flow *flow, struct outcome *outcome);

static inline word slot_of(const struct lateen_table *table, word entry)
{
	return (entry - table->entries) / table->stride;
}

/* rules.c */
#define FOR_EACH_LINK(link, driver, wanted) \
	for (struct link *link = (driver)->chains[(wanted) & (driver)->chain_mask]; link; link = link->next) \
		if (link->digest == (wanted))

void learn(struct lateen_driver *driver, const struct flow *flow);
void suspect(struct rule *rule);
void release(struct rule *rule);
void settle(struct lateen_driver *driver);

#endif
