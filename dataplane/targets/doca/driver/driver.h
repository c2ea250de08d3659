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
	/* On the way out, a packet's metadata is a port's id, or from here on a rule's tunnel. */
	FIRST_TUNNEL = PORTS + 1,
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
	/* The uplink has none, and the id 0. */
	struct doca_dev_rep *representor;
	uint16_t id;
	struct doca_flow_pipe *flows[KINDS], *colours;
	struct doca_flow_pipe_entry *red;
	word red_packets, red_bytes;
};

/* All that the ports' resources and pipes depend on. It is of words, so two can be compared whole. */
struct layout {
	word room, is_routed, macs[PORTS], mtu;
	struct nf_pipe pipes[KINDS];
};

struct lateen_driver {
	struct lateen_switch *shared;
	struct lateen_host *host;
	struct layout layout;
	struct doca_dev *uplink;
	struct port ports[PORTS];
	/* By their ids. All pipes are the switch manager's. */
	struct doca_flow_port *started[PORTS + 1], *manager;
	struct doca_flow_pipe *exits, *tunnels;
	unsigned outstanding;
	bool is_initialised, is_adopting, has_failed;
	/* It stands for the pipes' fixed entries in completions. */
	struct rule fixtures;

	struct rule *rules, *free, *suspects, *due, **last_due;
	word extent, doomed, stateless;
	/* One set of chains, for flows and premises alike; and the flows that have missed once. */
	struct link **chains;
	word *missed, chain_mask;
	/* The verdict for what a meter marks red. */
	word red_verdict;
};

static inline bool is_ipv6(word kind) { return kind == KIND_TCP6 || kind == KIND_UDP6; }
static inline bool is_tcp(word kind) { return kind == KIND_TCP4 || kind == KIND_TCP6; }

/* The switch's port that a packet came from, or PORTS. A replay can have others. */
static inline word port_for(const struct lateen_host *host, const struct lateen_packet *packet)
{
	if (packet->ingress == host->numbers[1])
		return 1;
	return packet->ingress == host->numbers[0] || !host->reads_port ? 0 : PORTS;
}

/* fields.c */
bool flow_of(const struct lateen_host *host, const struct lateen_packet *packet, struct flow *flow);
void put_fields(struct doca_flow_header_format *format, word kind, uint32_t which, const word *values);
void put_tunnel(struct doca_flow_actions *actions, word version, const word *values);
void put_big_endian(void *bytes, unsigned size, word value);

/* devices.c. With `ok` and `driver` in scope, TRY makes no call after one has failed. */
#define TRY(call) (ok = ok && !failed(driver, call, #call))

bool failed(struct lateen_driver *driver, doca_error_t result, const char *what);
bool open_devices(struct lateen_driver *driver);
void close_devices(struct lateen_driver *driver);

/* ports.c */
bool start_ports(struct lateen_driver *driver);
void stop_ports(struct lateen_driver *driver);

/* pipes.c */
bool build_pipes(struct lateen_driver *driver);

/* entries.c */
void on_completion(struct doca_flow_pipe_entry *entry, uint16_t queue,
		   enum doca_flow_entry_status status, enum doca_flow_entry_op op, void *context);
bool wait_for_room(struct lateen_driver *driver, unsigned room);
void schedule(struct rule *rule);
void doom(struct rule *rule);
void synchronise(struct lateen_driver *driver);

/* counts.c */
void collect(struct rule *rule);
void collect_red(struct lateen_driver *driver);

/* resolving.c */
bool resolve(const struct lateen_driver *driver, const struct flow *flow, struct outcome *outcome);

/* routing.c */
bool is_passing_through(const struct lateen_host *host, const struct flow *flow);
bool route(const struct lateen_host *host, const struct flow *flow, struct outcome *outcome);

/* rules.c */
#define FOR_EACH_LINK(link, driver, wanted) \
	for (struct link *link = (driver)->chains[(wanted) & (driver)->chain_mask]; link; link = link->next) \
		if (link->digest == (wanted))

void learn(struct lateen_driver *driver, const struct flow *flow);
void reinterpret(struct rule *rule);
void suspect(struct rule *rule);
void release(struct rule *rule);
void settle(struct lateen_driver *driver);

#endif
