#include "trace/folding.h"

#include "base/text.h"

enum {
	/* The longest-lived keep their own entries. */
	THREADS_KEPT = 2000,
	/* Past this many, names that are all different share too. */
	POOLS_MAX = 1000,
};

struct life {
	uint64_t first, last; /* its events; `first` is one too high, so that 0 means none */
};

struct folding {
	struct catalog *catalog;
	uint32_t count;
	struct life *lives;
	bool *ended;
	GArray *order; /* of ids, by their first event */
};

/* An id that is shared, and when its latest thread is done with it. */
struct shared_id {
	uint32_t id;
	uint64_t free_at;
};

struct folding *folding_create(struct catalog *catalog)
{
	struct folding *folding = g_new(struct folding, 1);
	uint32_t count = catalog_size(catalog, TABLE_THREAD);

	*folding =
		(struct folding){ catalog, count, g_new0(struct life, count), g_new0(bool, count),
		                  g_array_sized_new(FALSE, FALSE, sizeof(uint32_t), count) };
	return folding;
}

void folding_feed(void *context, const struct event *events, size_t count)
{
	struct folding *folding = context;

	for (const struct event *event = events; event < events + count; event++) {
		struct life *life = &folding->lives[event->thread];
		if (!life->first && event->thread)
			g_array_append_vals(folding->order, &event->thread, 1);
		life->first = life->first ?: event->time + 1;
		life->last = event->time;
		folding->ended[event->thread] |= event->kind == EVENT_THREAD_END;
	}
}

static int length_class(const struct life *life)
{
	return g_bit_storage(life->last + 1 - life->first);
}

/* The highest class of length that has to share, so that at most THREADS_KEPT do not. */
static int longest_to_fold(const struct folding *folding)
{
	uint32_t counts[65] = { 0 }, kept = 0;
	int class = 64;

	for (uint32_t id = 1; id < folding->count; id++)
		counts[length_class(&folding->lives[id])] += folding->ended[id];
	while (class && (kept += counts[class]) <= THREADS_KEPT)
		class --;
	return class;
}

static void queue_destroy(gpointer queue)
{
	g_queue_free_full(queue, g_free);
}

/* `pools` maps a process and name to a queue of shared_id, the one given out longest ago first. */
static uint32_t share_id(const struct folding *folding, uint32_t old, GHashTable *pools,
                         struct catalog *folded)
{
	enum {
		TRIES = 16
	};
	const struct life *life = &folding->lives[old];
	uint32_t process = catalog_thread(folding->catalog, old)->process;
	g_autofree char *name = text_pool_name(catalog_thread_name(folding->catalog, old));
	g_autofree char *key = g_strdup_printf("%u %s", process, name);
	bool is_other = !g_hash_table_contains(pools, key) && g_hash_table_size(pools) >= POOLS_MAX;

	if (is_other)
		*strchr(key, ' ') = 0;
	GQueue *pool = g_hash_table_lookup(pools, key);
	if (!pool)
		g_hash_table_insert(pools, g_steal_pointer(&key), pool = g_queue_new());
	for (guint i = 0; i < MIN(pool->length, TRIES); i++) {
		g_queue_push_tail_link(pool, g_queue_pop_head_link(pool));
		struct shared_id *shared = g_queue_peek_tail(pool);
		if (shared->free_at + 1 < life->first) {
			shared->free_at = life->last;
			return shared->id;
		}
	}
	struct shared_id fresh = { catalog_add(folded, TABLE_THREAD,
		                               &(struct thread_entry){
						       process, 0,
						       is_other ? "brief threads" : name, NULL }),
		                   life->last };
	g_queue_push_tail(pool, g_memdup2(&fresh, sizeof(fresh)));
	return fresh.id;
}

uint32_t *folding_finish(struct folding *folding)
{
	g_autoptr(GHashTable) pools =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, queue_destroy);
	struct catalog *catalog = folding->catalog, *folded = catalog_create();
	uint32_t *ids = g_new0(uint32_t, folding->count);
	int longest = longest_to_fold(folding);

	for (guint i = 0; i < folding->order->len; i++) {
		uint32_t old = g_array_index(folding->order, uint32_t, i);
		bool shares = folding->ended[old] &&
		              length_class(&folding->lives[old]) <= longest &&
		              !catalog_is_main_thread(catalog, old);

		ids[old] = shares ? share_id(folding, old, pools, folded)
		                  : catalog_add(folded, TABLE_THREAD, catalog_thread(catalog, old));
	}
	catalog_swap_table(catalog, folded, TABLE_THREAD);
	catalog_destroy(folded);
	g_array_unref(folding->order);
	g_free(folding->lives);
	g_free(folding->ended);
	g_free(folding);
	return ids;
}
