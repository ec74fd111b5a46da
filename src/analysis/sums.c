#include "analysis/sums.h"

#include <string.h>

struct sums {
	GHashTable *entries;
	size_t entry_size;
};

static guint hash_key(gconstpointer data)
{
	const struct sum_key *key = data;
	guint hash = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(key->ids); i++)
		hash = (hash + key->ids[i]) * 0x9e3779b1U;
	return hash;
}

static gboolean keys_equal(gconstpointer left, gconstpointer right)
{
	return !memcmp(left, right, sizeof(struct sum_key));
}

struct sums *sums_create(size_t entry_size)
{
	struct sums *sums = g_new(struct sums, 1);

	sums->entries = g_hash_table_new_full(hash_key, keys_equal, g_free, NULL);
	sums->entry_size = entry_size;
	return sums;
}

void sums_destroy(struct sums *sums)
{
	g_hash_table_unref(sums->entries);
	g_free(sums);
}

void sums_clear(struct sums *sums)
{
	g_hash_table_remove_all(sums->entries);
}

size_t sums_size(const struct sums *sums)
{
	return g_hash_table_size(sums->entries);
}

void *sums_find(const struct sums *sums, struct sum_key key)
{
	return g_hash_table_lookup(sums->entries, &key);
}

void *sums_at(struct sums *sums, struct sum_key key)
{
	struct sum *sum = sums_find(sums, key);

	if (!sum) {
		sum = g_malloc0(sums->entry_size);
		sum->key = key;
		g_hash_table_add(sums->entries, sum);
	}
	return sum;
}

void sums_remove(struct sums *sums, struct sum_key key)
{
	g_hash_table_remove(sums->entries, &key);
}

void sums_merge(struct sums *into, const struct sums *from)
{
	GHashTableIter each;
	struct sum *more;

	g_hash_table_iter_init(&each, from->entries);
	while (g_hash_table_iter_next(&each, (gpointer *)&more, NULL)) {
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
	GHashTableIter each;
	gpointer sum;

	for (g_hash_table_iter_init(&each, sums->entries);
	     g_hash_table_iter_next(&each, &sum, NULL);)
		g_ptr_array_add(ranked, sum);
	g_ptr_array_sort(ranked, by_rank);
	return ranked;
}

void *sums_top(const struct sums *sums)
{
	GHashTableIter each;
	gpointer sum, top = NULL;

	for (g_hash_table_iter_init(&each, sums->entries);
	     g_hash_table_iter_next(&each, &sum, NULL);)
		if (!top || by_rank(&sum, &top) < 0)
			top = sum;
	return top;
}
