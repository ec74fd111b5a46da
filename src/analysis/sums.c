#include "analysis/sums.h"

#include <string.h>

/*
 * Every contended hold looks up its thread and stack here. An index of its own, which keeps each
 * hash beside its entry's address, costs one cache miss where a GHashTable costs three.
 */
struct sums {
	size_t entry_size, count;
	size_t mask; /* the index has one more place than this */
	struct place {
		uint64_t hash;
		struct sum *sum;
	} * index;
};

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define FOR_EACH_SUM(each, sums)                                                                   \
	for (size_t at = 0; at <= (sums)->mask; at++)                                              \
		for (struct sum *each = (sums)->index[at].sum; each; each = NULL)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline uint64_t hash_of(struct sum_key key)
{
	uint64_t halves[2];

	memcpy(halves, &key, sizeof(halves));
	return (halves[0] * UINT64_C(0x9e3779b97f4a7c15) + halves[1]) *
	               UINT64_C(0xc2b2ae3d27d4eb4f) >>
	       32;
}

static inline struct place *place_of(const struct sums *sums, struct sum_key key)
{
	uint64_t hash = hash_of(key);

	for (size_t at = hash;; at++) {
		struct place *place = &sums->index[at & sums->mask];
		if (!place->sum ||
		    (place->hash == hash && !memcmp(&place->sum->key, &key, sizeof(key))))
			return place;
	}
}

static void index_sum(struct sums *sums, struct sum *sum)
{
	*place_of(sums, sum->key) = (struct place){ hash_of(sum->key), sum };
}

static void grow_index(struct sums *sums)
{
	struct sums old = *sums;

	sums->mask = 2 * old.mask + 1;
	sums->index = g_new0(struct place, sums->mask + 1);
	FOR_EACH_SUM (sum, &old)
		index_sum(sums, sum);
	g_free(old.index);
}

struct sums *sums_create(size_t entry_size)
{
	struct sums *sums = g_new(struct sums, 1);

	*sums = (struct sums){ .entry_size = entry_size,
		               .mask = 15,
		               .index = g_new0(struct place, 16) };
	return sums;
}

void sums_destroy(struct sums *sums)
{
	sums_clear(sums);
	g_free(sums->index);
	g_free(sums);
}

void sums_clear(struct sums *sums)
{
	for (size_t at = 0; at <= sums->mask; at++)
		g_clear_pointer(&sums->index[at].sum, g_free);
	sums->count = 0;
}

void sums_remove(struct sums *sums, struct sum_key key)
{
	struct place *place = place_of(sums, key);

	if (!place->sum)
		return;
	g_clear_pointer(&place->sum, g_free);
	sums->count--;
	/* Those that come next may have been pushed past it. */
	for (size_t at = place - sums->index + 1; sums->index[at & sums->mask].sum; at++)
		index_sum(sums, g_steal_pointer(&sums->index[at & sums->mask].sum));
}

size_t sums_size(const struct sums *sums)
{
	return sums->count;
}

void *sums_find(const struct sums *sums, struct sum_key key)
{
	return place_of(sums, key)->sum;
}

void sums_prefetch(const struct sums *sums, const struct sum_key *keys, size_t count)
{
	for (size_t i = 0; i < count; i++)
		__builtin_prefetch(&sums->index[hash_of(keys[i]) & sums->mask]);
	for (size_t i = 0; i < count; i++) {
		uintptr_t entry = (uintptr_t)sums->index[hash_of(keys[i]) & sums->mask].sum;

		__builtin_prefetch((void *)entry);
		__builtin_prefetch((void *)(entry + sums->entry_size - 1));
	}
}

void *sums_at(struct sums *sums, struct sum_key key)
{
	struct place *place = place_of(sums, key);
	struct sum *sum = place->sum;

	if (G_LIKELY(sum))
		return sum;
	sum = g_malloc0(sums->entry_size);
	sum->key = key;
	index_sum(sums, sum);
	if (++sums->count > sums->mask / 2)
		grow_index(sums);
	return sum;
}

void sums_merge(struct sums *into, const struct sums *from)
{
	FOR_EACH_SUM (more, from) {
		struct sum *sum = sums_at(into, more->key);

		sum->total += more->total;
		sum->count += more->count;
		sum->largest = MAX(sum->largest, more->largest);
	}
}

static int by_rank(gconstpointer left, gconstpointer right)
{
	const struct sum *a = *(struct sum *const *)left, *b = *(struct sum *const *)right;

	if (a->total != b->total)
		return a->total < b->total ? 1 : -1;
	for (size_t i = 0; i < G_N_ELEMENTS(a->key.ids); i++)
		if (a->key.ids[i] != b->key.ids[i])
			return a->key.ids[i] < b->key.ids[i] ? -1 : 1;
	return 0;
}

GPtrArray *sums_ranked(const struct sums *sums)
{
	GPtrArray *ranked = g_ptr_array_sized_new(sums_size(sums));

	FOR_EACH_SUM (sum, sums)
		g_ptr_array_add(ranked, sum);
	g_ptr_array_sort(ranked, by_rank);
	return ranked;
}

void *sums_top(const struct sums *sums)
{
	gpointer top = NULL;

	FOR_EACH_SUM (sum, sums)
		if (!top || by_rank(&sum, &top) < 0)
			top = sum;
	return top;
}
