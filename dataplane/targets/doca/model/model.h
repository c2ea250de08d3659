/*
 * A software model of the DOCA Flow calls that the driver makes, and of the switch behind them.
 *
 * It is stricter than the SDK. A call that breaks a rule fails, and leaves a complaint.
 */
#ifndef MODEL_H
#define MODEL_H

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include <doca_dev.h>
#include <doca_flow.h>

enum { MODEL_PORTS = 3, MOST_ACTIONS = 4, MOST_PRIORITIES = 8, MOST_QUEUES = 16, RESOURCES = 4 };

/* What a test sets and reads. */
struct controls {
	/* The entries that the switch has room for, or 0 for all that the pipes were made for. */
	uint64_t room;
	/* One of so many operations fails, and each waits for up to so many polls. */
	uint64_t fail_one_in, most_delay;
	/* The device loses everything after so many more operations. */
	uint64_t reset_after;
	/* In bytes. A pipe that matches more is refused. */
	uint64_t widest_match;
	uint64_t random;
	/* Everything that has been made and not destroyed, and of that the rules' entries. */
	uint64_t objects, entries;
	char complaint[256];
	/* The uplink, and then its representors. */
	char interfaces[MODEL_PORTS][16];
};

/* An uplink or a representor. Probing gives it its id. */
struct function {
	unsigned place, users;
	int id;
};

struct doca_dev { struct function own; };
struct doca_dev_rep { struct function own; };

enum entry_state { ADDING, ACTIVE, FAILED, REMOVING };

struct doca_flow_pipe_entry {
	struct doca_flow_pipe *pipe;
	struct doca_flow_match match, mask;
	struct doca_flow_actions actions;
	unsigned action, priority;
	struct doca_flow_monitor monitor;
	struct doca_flow_fwd forward;
	uint16_t queues[MOST_QUEUES];
	void *context;
	enum entry_state state;
	bool is_in_switch, has_aged;
	uint64_t packets, bytes, delay;
	/* Tokens are in billionths. */
	int64_t last_hit;
	__int128 tokens;
	struct doca_flow_pipe_entry *next_in_bucket, *next_waiting, *next, **previous;
};

struct doca_flow_pipe_cfg {
	struct doca_flow_port *port;
	enum doca_flow_pipe_type type;
	enum doca_flow_pipe_domain domain;
	bool is_root, has_name, has_match, has_mask;
	uint32_t room;
	size_t action_count;
	struct doca_flow_match match;
	struct doca_flow_actions actions[MOST_ACTIONS];
	struct doca_flow_monitor monitor;
};

struct doca_flow_pipe {
	struct doca_flow_pipe_cfg shape;
	/* The bits that are matched at all, and those that each entry gives. */
	struct doca_flow_match matched, changeable;
	/* Likewise, of each action. */
	struct doca_flow_actions written[MOST_ACTIONS], given[MOST_ACTIONS];
	struct doca_flow_fwd forward, miss;
	struct doca_flow_pipe_entry *entries, **buckets;
	uint32_t count, bucket_mask;
	struct doca_flow_pipe *next;
};

struct doca_flow_port_cfg {
	struct function *function;
	int number;
	uint32_t action_bytes, resources[RESOURCES];
};

struct doca_flow_port {
	struct doca_flow_port_cfg config;
	struct doca_flow_pipe *pipes, *ingress, *egress;
	struct doca_flow_pipe_entry *waiting, **last_waiting;
	uint32_t outstanding, action_bytes, resources[RESOURCES];
	bool is_reset;
};

struct doca_flow_cfg {
	uint32_t queues, depth;
	bool is_expert_switch, has_port_resources;
	doca_flow_entry_process_cb callback;
};

struct model {
	struct doca_flow_cfg config;
	bool has_log, was_initialised, is_initialised, is_calling_back;
	/* By their ids: the ports, and the names of all that were probed. */
	struct doca_flow_port *ports[MODEL_PORTS];
	const char *probed[MODEL_PORTS];
	/* On interfaces, the switch has a thread of its own. */
	pthread_mutex_t lock;
	/* In nanoseconds. */
	int64_t now;
};

extern struct controls doca_model;
extern struct model model;

doca_error_t complain(const char *function, const char *rule);
void *make(size_t size);
void unmake(void *object);

static inline void unlock(pthread_mutex_t **lock) { pthread_mutex_unlock(*lock); }

/* To the end of the block. */
#define LOCK \
	pthread_mutex_t *held __attribute__((cleanup(unlock))) = &model.lock; \
	pthread_mutex_lock(held)

/* Calls that only keep a value, or free a configuration. */
#define PLAIN(name, parameters, effect) \
	doca_error_t name parameters \
	{ \
		effect; \
		return DOCA_SUCCESS; \
	}

#define REQUIRE(condition, rule) \
	do { \
		if (!(condition)) \
			return complain(__func__, rule); \
	} while (0)

bool is_sound_forward(const struct doca_flow_pipe *from, const struct doca_flow_fwd *forward);
bool header_is_within(const struct doca_flow_header_format *header, const struct doca_flow_header_format *bits);
struct doca_flow_pipe_entry **bucket_for(struct doca_flow_pipe *pipe, const struct doca_flow_match *key);
void destroy_entry(struct doca_flow_pipe_entry *entry);

static inline bool is_changeable(const struct doca_flow_fwd *forward)
{
	return forward->type == DOCA_FLOW_FWD_CHANGEABLE || (forward->type == DOCA_FLOW_FWD_PORT && forward->port_id == 0xffff);
}

static inline void mask_bytes(void *result, const void *value, const void *mask, size_t size)
{
	for (size_t place = 0; place < size; place++)
		((uint8_t *)result)[place] = ((const uint8_t *)value)[place] & ((const uint8_t *)mask)[place];
}

enum fate { TO_CORES, SENT, DROPPED };

struct passage {
	uint8_t *frame;
	uint32_t size;
	/* If the frame grows, it moves here, and this moves past it. */
	uint8_t **spare;
	/* The last counted entry of a basic pipe that it met. */
	void *context;
	/* The id of the port that it leaves by, or the cores' queue. */
	unsigned exit;
};

enum fate receive(unsigned id, struct passage *passage);
enum fate send_from_cores(uint32_t metadata, struct passage *passage);

/* interfaces.c, which is left out for replays. */
__attribute__((weak)) doca_error_t open_interfaces(void);
__attribute__((weak)) void close_interfaces(void);
__attribute__((weak)) bool has_started_queues(unsigned count);

#endif
