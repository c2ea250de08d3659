/*
 * A NIC tier on DOCA Flow 3.3: established flows in the embedded switch.
 *
 * The host (the soft target, on the Arm cores) owns all state. The switch has rules, each worked
 * out from that state by a resolver in nf.c, and each removed when what it rests on changes.
 * One thread at a time makes calls. A process has one driver, which outlasts each version's host.
 */
#ifndef LATEEN_DRIVER_H
#define LATEEN_DRIVER_H

#include <stdint.h>

typedef uint64_t word;

enum { PORTS = 2, LOG_SIZE = 1 << 20 };

struct lateen_driver;
struct lateen_nf;

/* The embedded switch. */
struct lateen_switch {
	/* Interfaces: representors of one uplink, or that uplink and one of them. */
	char names[PORTS][16];
	/* The DPDK queues that each port's misses are spread over. */
	word queues;

	/* The driver writes the rest. `refused` has a bit for each kind of frame that has no pipe. */
	word is_up, refused, rules, failures, restarts;
	char problem[256];
};

/* It holds from its address up to the next one's. IPv4's are mapped into IPv6's. */
struct lateen_hop {
	word high, low;
	/* `port` is PORTS or more if only the host can tell the way. */
	word is_for_host, port, mtu, mac;
};

/* A packet, as the host has it. */
struct lateen_packet {
	uint8_t *data;
	int64_t time;
	uint32_t captured, wire;
	uint16_t link, verdict;
	/* The NF's number for its port, and 1 more than that of the port that the NF chose, or 0. */
	uint16_t ingress, way;
};

/* One of the host's tables, and which of its entries the switch may have rules for. */
struct lateen_table {
	struct lateen_driver *driver;
	/* Addresses in the host's memory, and then offsets within an entry. `seen` may be 0. */
	word geometry, count, entries, stride, sides, key_words, seen, value, idle;
	word is_filled, is_written;
	word capacity, is_whole, held;
	uint8_t *holds;
	uint32_t *uses;
	/* The slots that the host has used. The residency policy reads the other log. */
	uint32_t *log, *other_log;
	word log_length, other_length;
};

struct lateen_host {
	const struct lateen_nf *nf;
	word arena, journal, seed;
	const int64_t *now;
	struct lateen_table *tables;
	const word *registers;
	word (*process)(word arena, struct lateen_packet *packets, word count, word time_shift);
	word (*advance)(word arena, word now);
	word (*find)(word arena, word geometry, word side, const word *key);
	word (*add)(word arena, word journal, word address, word size, word amount);
	/* The flows to make room for. */
	word flows;
	/* The NF's numbers for the ports, and whether it looks at them. */
	word numbers[PORTS], reads_port;
	word is_down[PORTS];
	/* Of routed ports: their addresses, the lesser of their MTUs, and the routes. */
	word is_routed, macs[PORTS], mtu, hop_count;
	const struct lateen_hop *hops;

	/* The driver writes the rest: the packets that the switch completed, by verdict; */
	word *verdicts;
	/* for each port, packets and bytes received and then sent; */
	word traffic[PORTS][4];
	/* and the uses in all the logs. */
	word logged;
};

/* It leaves the switch to DPDK, whose queues must start next. NULL on failure, with a `problem`. */
struct lateen_driver *lateen_driver_open(struct lateen_switch *shared);
void lateen_driver_close(struct lateen_driver *driver);

/* Serve this host from now on, with those rules that it would make too. See `is_up` afterwards. */
word lateen_driver_adopt(struct lateen_driver *driver, struct lateen_host *host);
/* Give the host its last counts. The switch goes on forwarding. */
word lateen_driver_pause(struct lateen_driver *driver);

/* Give the host a burst of missed packets, and learn rules from them. */
word lateen_driver_process(struct lateen_driver *driver, struct lateen_packet *packets, word count,
			   word time_shift);
/* Move the host's clock on. */
word lateen_driver_advance(struct lateen_driver *driver, word now);

/* The host calls this for each thing that it does to an entry. */
word lateen_driver_watch(struct lateen_table *table, word event, word entry);
/* Check some rules against the host's state, or give the host their counts. */
word lateen_driver_recheck(struct lateen_driver *driver, word first, word count);
word lateen_driver_collect(struct lateen_driver *driver, word first, word count);
/* How far those two must go. */
word lateen_driver_extent(const struct lateen_driver *driver);
/* Remove idle rules, and start the ports again if they have failed. */
word lateen_driver_tidy(struct lateen_driver *driver);

/* For the residency policy. */
word lateen_driver_install(struct lateen_table *table, const uint32_t *slots, word count);
word lateen_driver_evict(struct lateen_table *table, const uint32_t *slots, word count);
word lateen_driver_turn_log(struct lateen_table *table);

#endif
