/*
 * The model's stand-in for DOCA Flow 3.3's header: only what the driver uses, with the same names
 * and types. Its layouts are not the SDK's.
 */
#ifndef MODEL_DOCA_FLOW_H
#define MODEL_DOCA_FLOW_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <doca_error.h>

typedef uint16_t doca_be16_t;
typedef uint32_t doca_be32_t;

#define DOCA_FLOW_ETHER_TYPE_IPV4 0x0800
#define DOCA_FLOW_ETHER_TYPE_IPV6 0x86dd
#define DOCA_FLOW_MAX_ENTRY_ACTIONS_MEM_SIZE 128

struct doca_dev;
struct doca_dev_rep;
struct doca_flow_action_descs;
struct doca_flow_cfg;
struct doca_flow_match_condition;
struct doca_flow_pipe;
struct doca_flow_pipe_cfg;
struct doca_flow_pipe_entry;
struct doca_flow_port;
struct doca_flow_port_cfg;

enum doca_flow_resource_mode { DOCA_FLOW_RESOURCE_MODE_SYSTEM, DOCA_FLOW_RESOURCE_MODE_PORT };
enum doca_flow_resource { DOCA_FLOW_RESOURCE_METER, DOCA_FLOW_RESOURCE_COUNTER, DOCA_FLOW_RESOURCE_RSS, DOCA_FLOW_RESOURCE_ENCAP };
enum doca_flow_resource_type { DOCA_FLOW_RESOURCE_TYPE_NONE, DOCA_FLOW_RESOURCE_TYPE_NON_SHARED = 2 };
enum doca_flow_entry_flags { DOCA_FLOW_ENTRY_FLAGS_NO_WAIT = 1, DOCA_FLOW_ENTRY_FLAGS_WAIT_FOR_BATCH };
enum doca_flow_entry_op { DOCA_FLOW_ENTRY_OP_ADD, DOCA_FLOW_ENTRY_OP_DEL, DOCA_FLOW_ENTRY_OP_AGED = 3 };
enum doca_flow_entry_status { DOCA_FLOW_ENTRY_STATUS_SUCCESS = 1, DOCA_FLOW_ENTRY_STATUS_ERROR };
enum doca_flow_pipe_type { DOCA_FLOW_PIPE_BASIC, DOCA_FLOW_PIPE_CONTROL };
enum doca_flow_pipe_domain { DOCA_FLOW_PIPE_DOMAIN_DEFAULT, DOCA_FLOW_PIPE_DOMAIN_EGRESS = 2 };
enum doca_rss_type { DOCA_FLOW_RSS_IPV4 = 1, DOCA_FLOW_RSS_IPV6 = 2 };
enum doca_flow_l2_meta { DOCA_FLOW_L2_META_NO_VLAN, DOCA_FLOW_L2_META_SINGLE_VLAN = 2 };
enum doca_flow_l3_meta { DOCA_FLOW_L3_META_NONE, DOCA_FLOW_L3_META_IPV4, DOCA_FLOW_L3_META_IPV6 };
enum doca_flow_l4_meta { DOCA_FLOW_L4_META_NONE, DOCA_FLOW_L4_META_TCP, DOCA_FLOW_L4_META_UDP };
enum doca_flow_l3_type { DOCA_FLOW_L3_TYPE_NONE, DOCA_FLOW_L3_TYPE_IP4, DOCA_FLOW_L3_TYPE_IP6 };
enum doca_flow_l4_type_ext { DOCA_FLOW_L4_TYPE_EXT_NONE, DOCA_FLOW_L4_TYPE_EXT_TCP, DOCA_FLOW_L4_TYPE_EXT_UDP };
enum doca_flow_tun_type { DOCA_FLOW_TUN_NONE, DOCA_FLOW_TUN_IP_IN_IP };
enum doca_flow_meter_limit_type { DOCA_FLOW_METER_LIMIT_TYPE_BYTES, DOCA_FLOW_METER_LIMIT_TYPE_PACKETS };
enum __attribute__((packed)) doca_flow_meter_color { DOCA_FLOW_METER_COLOR_RED, DOCA_FLOW_METER_COLOR_GREEN = 2 };

enum doca_flow_match_tcp_flags {
	DOCA_FLOW_MATCH_TCP_FLAG_FIN = 0x01,
	DOCA_FLOW_MATCH_TCP_FLAG_SYN = 0x02,
	DOCA_FLOW_MATCH_TCP_FLAG_RST = 0x04,
	DOCA_FLOW_MATCH_TCP_FLAG_ACK = 0x10,
};

enum doca_flow_fwd_type {
	DOCA_FLOW_FWD_NONE,
	DOCA_FLOW_FWD_RSS,
	DOCA_FLOW_FWD_PORT,
	DOCA_FLOW_FWD_PIPE,
	DOCA_FLOW_FWD_DROP,
	DOCA_FLOW_FWD_TARGET,
	DOCA_FLOW_FWD_CHANGEABLE = 100,
};

struct doca_flow_header_l4_port { doca_be16_t src_port, dst_port; };

struct doca_flow_header_format {
	struct { uint8_t src_mac[6], dst_mac[6]; doca_be16_t type; } eth;
	enum doca_flow_l3_type l3_type;
	union {
		struct {
			doca_be32_t src_ip, dst_ip;
			uint8_t version_ihl, dscp_ecn;
			doca_be16_t total_len, flags_fragment_offset;
			uint8_t next_proto, ttl;
		} ip4;
		struct {
			doca_be32_t src_ip[4], dst_ip[4];
			uint8_t traffic_class;
			doca_be16_t payload_len;
			uint8_t next_proto, hop_limit;
		} ip6;
	};
	enum doca_flow_l4_type_ext l4_type_ext;
	union {
		struct { struct doca_flow_header_l4_port l4_port; } udp;
		struct { struct doca_flow_header_l4_port l4_port; uint8_t flags; } tcp;
	};
};

struct doca_flow_meta { doca_be32_t pkt_meta; };

struct doca_flow_parser_meta {
	uint16_t port_id;
	enum doca_flow_meter_color meter_color;
	enum doca_flow_l2_meta outer_l2_type;
	enum doca_flow_l3_meta outer_l3_type;
	enum doca_flow_l4_meta outer_l4_type;
	uint8_t outer_ip_fragmented, outer_l3_ok, outer_ip4_checksum_ok, outer_l4_ok, outer_l4_checksum_ok;
};

struct doca_flow_match {
	struct doca_flow_meta meta;
	struct doca_flow_parser_meta parser_meta;
	struct doca_flow_header_format outer;
};

struct doca_flow_actions {
	struct doca_flow_meta meta;
	struct doca_flow_header_format outer;
	enum doca_flow_resource_type encap_type;
	struct {
		bool is_l2;
		struct { struct doca_flow_header_format outer; struct { enum doca_flow_tun_type type; } tun; } encap;
	} encap_cfg;
};

struct doca_flow_monitor {
	enum doca_flow_resource_type meter_type, counter_type;
	struct { enum doca_flow_meter_limit_type limit_type; uint64_t cir, cbs; } non_shared_meter;
	uint32_t aging_sec;
};

struct doca_flow_fwd {
	enum doca_flow_fwd_type type;
	union {
		uint16_t port_id;
		struct doca_flow_pipe *next_pipe;
		struct {
			enum doca_flow_resource_type rss_type;
			struct { uint32_t outer_flags; uint16_t *queues_array; int nr_queues; } rss;
		};
	};
};

struct doca_flow_resource_query { struct { uint64_t total_bytes, total_pkts; } counter; };

typedef void (*doca_flow_entry_process_cb)(struct doca_flow_pipe_entry *, uint16_t queue,
					   enum doca_flow_entry_status, enum doca_flow_entry_op, void *context);

doca_error_t doca_flow_cfg_create(struct doca_flow_cfg **);
doca_error_t doca_flow_cfg_destroy(struct doca_flow_cfg *);
doca_error_t doca_flow_cfg_set_pipe_queues(struct doca_flow_cfg *, uint16_t);
doca_error_t doca_flow_cfg_set_queue_depth(struct doca_flow_cfg *, uint32_t);
doca_error_t doca_flow_cfg_set_mode_args(struct doca_flow_cfg *, const char *);
doca_error_t doca_flow_cfg_set_resource_mode(struct doca_flow_cfg *, enum doca_flow_resource_mode);
doca_error_t doca_flow_cfg_set_cb_entry_process(struct doca_flow_cfg *, doca_flow_entry_process_cb);
doca_error_t doca_flow_init(struct doca_flow_cfg *);
void doca_flow_destroy(void);

doca_error_t doca_flow_port_cfg_create(struct doca_flow_port_cfg **);
doca_error_t doca_flow_port_cfg_destroy(struct doca_flow_port_cfg *);
doca_error_t doca_flow_port_cfg_set_port_id(struct doca_flow_port_cfg *, uint16_t);
doca_error_t doca_flow_port_cfg_set_dev(struct doca_flow_port_cfg *, struct doca_dev *);
doca_error_t doca_flow_port_cfg_set_dev_rep(struct doca_flow_port_cfg *, struct doca_dev_rep *);
doca_error_t doca_flow_port_cfg_set_devargs(struct doca_flow_port_cfg *, const char *);
doca_error_t doca_flow_port_cfg_set_actions_mem_size(struct doca_flow_port_cfg *, uint32_t);
doca_error_t doca_flow_port_cfg_set_service_threads_cycle(struct doca_flow_port_cfg *, uint32_t);
doca_error_t doca_flow_port_cfg_set_nr_resources(struct doca_flow_port_cfg *, enum doca_flow_resource, uint32_t);
doca_error_t doca_flow_port_start(const struct doca_flow_port_cfg *, struct doca_flow_port **);
struct doca_flow_port *doca_flow_port_switch_get(const struct doca_flow_port *);
doca_error_t doca_flow_port_stop(struct doca_flow_port *);
void doca_flow_port_pipes_flush(struct doca_flow_port *);

doca_error_t doca_flow_pipe_cfg_create(struct doca_flow_pipe_cfg **, struct doca_flow_port *);
doca_error_t doca_flow_pipe_cfg_destroy(struct doca_flow_pipe_cfg *);
doca_error_t doca_flow_pipe_cfg_set_name(struct doca_flow_pipe_cfg *, const char *);
doca_error_t doca_flow_pipe_cfg_set_type(struct doca_flow_pipe_cfg *, enum doca_flow_pipe_type);
doca_error_t doca_flow_pipe_cfg_set_domain(struct doca_flow_pipe_cfg *, enum doca_flow_pipe_domain);
doca_error_t doca_flow_pipe_cfg_set_is_root(struct doca_flow_pipe_cfg *, bool);
doca_error_t doca_flow_pipe_cfg_set_nr_entries(struct doca_flow_pipe_cfg *, uint32_t);
doca_error_t doca_flow_pipe_cfg_set_monitor(struct doca_flow_pipe_cfg *, const struct doca_flow_monitor *);
doca_error_t doca_flow_pipe_cfg_set_match(struct doca_flow_pipe_cfg *, const struct doca_flow_match *,
					  const struct doca_flow_match *mask);
doca_error_t doca_flow_pipe_cfg_set_actions(struct doca_flow_pipe_cfg *, struct doca_flow_actions *const *,
					    struct doca_flow_actions *const *masks,
					    struct doca_flow_action_descs *const *, size_t count);
doca_error_t doca_flow_pipe_create(const struct doca_flow_pipe_cfg *, const struct doca_flow_fwd *,
				   const struct doca_flow_fwd *miss, struct doca_flow_pipe **);

doca_error_t doca_flow_pipe_basic_add_entry(uint16_t queue, struct doca_flow_pipe *, const struct doca_flow_match *,
					    uint8_t action_index, const struct doca_flow_actions *,
					    const struct doca_flow_monitor *, const struct doca_flow_fwd *,
					    uint32_t flags, void *context, struct doca_flow_pipe_entry **);
doca_error_t doca_flow_pipe_control_add_entry(uint16_t queue, struct doca_flow_pipe *,
					      const struct doca_flow_match *, const struct doca_flow_match *mask,
					      const struct doca_flow_match_condition *, const struct doca_flow_actions *,
					      const struct doca_flow_actions *actions_mask,
					      const struct doca_flow_action_descs *, const struct doca_flow_monitor *,
					      uint32_t priority, const struct doca_flow_fwd *, void *context,
					      struct doca_flow_pipe_entry **);
doca_error_t doca_flow_pipe_remove_entry(uint16_t queue, uint32_t flags, struct doca_flow_pipe_entry *);
doca_error_t doca_flow_entries_process(struct doca_flow_port *, uint16_t queue, uint64_t timeout, uint32_t most);
doca_error_t doca_flow_resource_query_entry(struct doca_flow_pipe_entry *, struct doca_flow_resource_query *);
int doca_flow_aging_handle(struct doca_flow_port *, uint16_t queue, uint64_t quota, uint64_t most);

#endif
