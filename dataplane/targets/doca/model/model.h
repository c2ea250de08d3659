/*
 * A software model of the DOCA Flow calls that the driver makes, and of the switch behind them.
 *
 * It is stricter than the SDK. A call that breaks a rule fails, and leaves a complaint.
 */
#ifndef MODEL_H
#define MODEL_H

#include <stdlib.h>
#include <string.h>

#include <doca_dev.h>
#include <doca_flow.h>

enum { MODEL_PORTS = 2, MOST_ACTIONS = 4, MOST_PRIORITIES = 8 };

/* What a test sets and reads. */
struct controls {
	/* The entries that the switch has room for, or 0 for all that the pipes were made for. */
	uint64_t room;
	/* One of so many operations fails, and each waits for up to so many polls. */
	uint64_t fail_one_in, most_delay;
	/* The device loses everything after so many more operations. */
	uint64_t reset_after;
	uint64_t random;
	/* Everything that has been made and not destroyed, and of that the rules' entries. */
	uint64_t objects, entries;
	char complaint[256];
	char interfaces[MODEL_PORTS][16];
};

enum entry_state { ADDING, ACTIVE, FAILED, REMOVING };

struct doca_flow_pipe_entry {
	struct doca_flow_pipe *pipe;
	struct doca_flow_match match, mask;
	struct doca_flow_actions actions;
	unsigned action, priority;
	struct doca_flow_monitor monitor;
	struct doca_flow_fwd forward;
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
	struct doca_dev *device;
	int number;
	uint32_t action_bytes, resources[2];
};

struct doca_flow_port {
	struct doca_flow_port_cfg config;
	struct doca_flow_port *pair;
	struct doca_flow_pipe *pipes, *ingress, *egress;
	struct doca_flow_pipe_entry *waiting, **last_waiting;
	uint32_t outstanding, action_bytes, resources[2];
	bool is_reset;
};

struct doca_flow_cfg {
	uint32_t queues, depth;
	bool is_vnf, has_port_resources;
	doca_flow_entry_process_cb callback;
};

struct model {
	struct doca_flow_cfg config;
	bool is_initialised, is_calling_back;
	struct doca_flow_port *ports[MODEL_PORTS];
	/* In nanoseconds. */
	int64_t now;
};

extern struct controls doca_model;
extern struct model model;

doca_error_t complain(const char *function, const char *rule);
void *make(size_t size);
void unmake(void *object);

#define REQUIRE(condition, rule) \
	do { \
		if (!(condition)) \
			return complain(__func__, rule); \
	} while (0)

bool is_sound_forward(const struct doca_flow_pipe *from, const struct doca_flow_fwd *forward);
bool header_is_within(const struct doca_flow_header_format *header, const struct doca_flow_header_format *bits);
struct doca_flow_pipe_entry **bucket_for(struct doca_flow_pipe *pipe, const struct doca_flow_match *key);
void destroy_entry(struct doca_flow_pipe_entry *entry);

static inline void mask_bytes(void *result, const void *value, const void *mask, size_t size)
{
	for (size_t place = 0; place < size; place++)
		((uint8_t *)result)[place] = ((const uint8_t *)value)[place] & ((const uint8_t *)mask)[place];
}

enum fate { TO_KERNEL, SENT, DROPPED };

struct passage {
	uint8_t *frame;
	uint32_t size;
	/* If the frame grows, it moves here, and this moves past it. */
	uint8_t **spare;
	/* The last counted entry of a basic pipe that it met. */
	void *context;
};

enum fate receive(unsigned port, struct passage *passage);

#endif
