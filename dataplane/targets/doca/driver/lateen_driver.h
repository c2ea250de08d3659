/*
 * A NIC tier on DOCA Flow 3.3: established flows in the embedded switch.
 *
 * The host (the soft target, on the Arm cores) owns all state. The switch has rules, each worked
 * out from that state by a resolver in nf.c, and each removed when what it rests on changes.
 * One thread makes all calls, and there is one driver to a process.
 */
#ifndef LATEEN_DRIVER_H
#define LATEEN_DRIVER_H

#include <stdint.h>

typedef uint64_t word;

enum { PORTS = 2, LOG_SIZE = 1 << 20 };

struct lateen_driver;

/* A packet, as the host has it. */
struct lateen_packet {
	uint8_t *data;
	int64_t time;
	uint32_t captured, wire;
	uint16_t link, verdict;
	uint32_t port;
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

	/* The driver writes the rest: the packets that the switch completed, by verdict; */
	word *verdicts;
	/* for each port, packets and bytes received and then sent; */
	word traffic[PORTS][4];
	/* and the uses in all the logs, its rules, and its troubles. */
	word logged, rules, failures, restarts;
	char problem[256];
};

/* NULL on failure, which `host->problem` describes. Interfaces are by name. */
struct lateen_driver *lateen_driver_create(struct lateen_host *host, const char *first,
					   const char *second);
void lateen_driver_destroy(struct lateen_driver *driver);

/* Take the ports, or leave them and forget every rule. Starting returns 0 on failure. */
word lateen_driver_start(struct lateen_driver *driver);
word lateen_driver_stop(struct lateen_driver *driver);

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
