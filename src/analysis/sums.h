/* Amounts added up by a key of up to four ids, such as a thread and a stack. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct sum_key {
	uint32_t ids[4];
};

#define SUM_KEY(...) ((struct sum_key){ { __VA_ARGS__ } })

/* An entry is this, or a larger struct that starts with it. */
struct sum {
	struct sum_key key;
	uint64_t total, count, largest;
};

/* True when the amount is the largest so far, for callers that keep that case as an example. */
static inline bool sum_add(struct sum *sum, uint64_t amount)
{
	sum->total += amount;
	sum->count++;
	if (amount <= sum->largest)
		return false;
	sum->largest = amount;
	return true;
}

struct sums;

struct sums *sums_create(size_t entry_size);
void sums_destroy(struct sums *sums);
void sums_clear(struct sums *sums);
size_t sums_size(const struct sums *sums);

/* The entry for a key, zeroed at its first use. It stays in place until the sums are cleared. */
void *sums_at(struct sums *sums, struct sum_key key);
/* NULL when there is none. */
void *sums_find(const struct sums *sums, struct sum_key key);
/* Brings these keys' entries towards the cache, all at once. */
void sums_prefetch(const struct sums *sums, const struct sum_key *keys, size_t count);
void sums_remove(struct sums *sums, struct sum_key key);
/* Adds the `struct sum` of each entry of `from` to the one with its key. */
void sums_merge(struct sums *into, const struct sums *from);
/* A new array of the entries, the largest total first, and then in order of key. */
GPtrArray *sums_ranked(const struct sums *sums);
/* The entry that would be ranked first, or NULL. */
void *sums_top(const struct sums *sums);

typedef struct sums sums_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sums_t, sums_destroy)
