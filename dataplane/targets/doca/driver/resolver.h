/* What nf.c is written with. A resolver runs the NF on a flow's fields, and changes no state. */
#ifndef RESOLVER_H
#define RESOLVER_H

#include <stdbool.h>
#include <string.h>

#include "lateen_driver.h"

enum kind { KIND_TCP4, KIND_UDP4, KIND_TCP6, KIND_UDP6, KINDS };

enum field {
	FIELD_DST_MAC, FIELD_SRC_MAC,
	FIELD_IPV4_TOS, FIELD_IPV4_TTL, FIELD_IPV4_SRC, FIELD_IPV4_DST,
	FIELD_IPV6_CLASS, FIELD_IPV6_HOPS,
	FIELD_IPV6_SRC_HIGH, FIELD_IPV6_SRC_LOW, FIELD_IPV6_DST_HIGH, FIELD_IPV6_DST_LOW,
	FIELD_SRC_PORT, FIELD_DST_PORT,
	HEADER_FIELDS,
	/* Whether a meter passes the packet. */
	FIELD_CONFORMS = HEADER_FIELDS,
	/* The NF's number for the port that it came from. */
	FIELD_INGRESS,
	/* The IP version of a header to wrap it in, or 0, and that header. */
	FIELD_TUNNEL, FIELD_OUTER_CLASS, FIELD_OUTER_FLAGS, FIELD_OUTER_HOPS, FIELD_OUTER_PROTOCOL,
	FIELD_OUTER_SRC_HIGH, FIELD_OUTER_SRC_LOW, FIELD_OUTER_DST_HIGH, FIELD_OUTER_DST_LOW,
	FIELDS
};

/* A flow that needs more premises or counts stays on the host. */
enum { MOST_PREMISES = 8, MOST_COUNTS = 8, MOST_CELLS = 512 };

/* That a table has this entry, or none with some key, or so many. */
struct premise {
	word digest, entry, refreshes;
	struct lateen_table *table;
};

struct count {
	word address, size, for_each, adds_bytes;
};

struct meter {
	word entry, per_second, burst, in_bytes, verdict;
};

/* All of words, so that two can be compared whole. */
struct outcome {
	word verdict, way, fields[FIELDS];
	word premise_count, count_count;
	struct premise premises[MOST_PREMISES];
	struct count counts[MOST_COUNTS];
	struct meter meter;
};

struct resolution {
	const struct lateen_host *host;
	/* While `is_adopting`, the residency policy has yet to say what the switch holds. */
	bool is_refused, is_adopting;
	struct outcome *outcome;
	word *fields, cells[MOST_CELLS];
};

struct lateen_nf {
	word cells;
	/* Each returns a verdict's code. NULL if no such packet is for the switch. */
	word (*resolvers[KINDS])(struct resolution *r);
	struct nf_pipe {
		/* A bit for each field. */
		word matches, rewrites;
		word polices, in_bytes, wraps;
		/* Of the datagrams that it takes, or 0 if there is no such pipe. */
		word longest;
	} pipes[KINDS];
};

#define BIT(field) (1u << (field))
#define KEY(...) ((const word[]){__VA_ARGS__})
#define GIVE_UP_IF_REFUSED(r) \
	do { \
		if ((r)->is_refused) \
			return 0; \
	} while (0)

word look_up(struct resolution *r, unsigned table, unsigned side, const word *key, bool refreshes);
word entries_in(struct resolution *r, unsigned table);
void count_in(struct resolution *r, word address, word size, word for_each, bool adds_bytes);
void police(struct resolution *r, word entry, word per_second, word burst, bool in_bytes);

static inline word mixed(word digest, word value)
{
	digest = (digest ^ value) * 0x9e3779b97f4a7c15;
	return digest ^ digest >> 29;
}

static inline word digest_of_size(const struct lateen_host *host, const struct lateen_table *table)
{
	return mixed(host->seed, (word)table);
}

static inline word digest_of_key(const struct lateen_host *host, const struct lateen_table *table, word side,
				 const word *key)
{
	word digest = mixed(digest_of_size(host, table), side + 1);

	for (word place = 0; place < table->key_words; place++)
		digest = mixed(digest, key[place]);
	return digest;
}

static inline word slot_of(const struct lateen_table *table, word entry)
{
	return (entry - table->entries) / table->stride;
}

static inline word refuse(struct resolution *r)
{
	r->is_refused = true;
	return 0;
}

static inline word load(word address, unsigned size)
{
	word value = 0;

	memcpy(&value, (const void *)address, size);
	return value;
}

static inline word element_of(struct resolution *r, unsigned number, word index, word stride)
{
	return r->host->registers[number] + index * stride;
}

static inline word value_of(struct resolution *r, unsigned table, word entry)
{
	return entry + r->host->tables[table].value;
}

static inline word key_word(struct resolution *r, unsigned table, word entry, word side, word place)
{
	return load(entry + 8 * (side * r->host->tables[table].key_words + place), 8);
}

/* Python's arithmetic. */

static inline word bits_of(word value, unsigned first, unsigned width)
{
	return value >> first & ~(word)0 >> (64 - width);
}

static inline word swapped(word value, word size) { return __builtin_bswap64(value) >> (64 - 8 * size); }
static inline word bit_length(word value) { return value ? 64 - __builtin_clzll(value) : 0; }
static inline word least(word a, word b) { return a < b ? a : b; }
static inline word most(word a, word b) { return a > b ? a : b; }
static inline word least_signed(int64_t a, int64_t b) { return a < b ? a : b; }
static inline word most_signed(int64_t a, int64_t b) { return a > b ? a : b; }
static inline word shifted_up(word value, word count) { return count < 64 ? value << count : 0; }
static inline word shifted_down(word value, word count) { return count < 64 ? value >> count : 0; }
static inline word shifted_down_signed(int64_t value, word count) { return value >> least(count, 63); }
static inline word quotient(word a, word b) { return a / b; }
static inline word modulus(word a, word b) { return a % b; }

static inline word quotient_signed(int64_t a, int64_t b)
{
	return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static inline word modulus_signed(int64_t a, int64_t b)
{
	return (word)a - quotient_signed(a, b) * (word)b;
}

#endif
