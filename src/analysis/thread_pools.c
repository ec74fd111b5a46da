#include "analysis/thread_pools.h"

#include "base/text.h"

#define THREAD(id) (&g_array_index(analysis->threads, struct thread_figures, id))

enum {
	SCHEDULERS_APART = 8 /* with more, they share a row */
};

static unsigned count_schedulers(const struct analysis *analysis)
{
	unsigned count = 0;

	for (uint32_t id = 1; id < analysis->threads->len; id++)
		count += thread_in_erlang(analysis->catalog, id).role == BEAM_SCHEDULER;
	return count;
}

static char *own_name(const struct catalog *catalog, uint32_t id)
{
	struct beam_thread erlang = thread_in_erlang(catalog, id);

	return erlang.number ? g_strdup_printf("%s %u", beam_role_name(erlang.role), erlang.number)
	                     : g_strdup(catalog_thread_name(catalog, id));
}

static char *shared_name(const struct analysis *analysis, uint32_t id, unsigned schedulers)
{
	enum beam_role role = thread_in_erlang(analysis->catalog, id).role;

	if (role == BEAM_SCHEDULER && schedulers <= SCHEDULERS_APART)
		return own_name(analysis->catalog, id);
	if (role != BEAM_NO_ROLE)
		return g_strdup_printf("%ss", beam_role_name(role));
	return thread_is_helper(analysis, id)
	               ? g_strdup("(brief helpers)")
	               : text_pool_name(catalog_thread_name(analysis->catalog, id));
}

bool thread_is_helper(const struct analysis *analysis, uint32_t id)
{
	const struct thread_figures *thread = THREAD(id);

	return !thread->gil && thread->ended && catalog_is_main_thread(analysis->catalog, id) &&
	       thread_life(thread) < (analysis->end - analysis->start) / 10;
}

static int by_occupation(gconstpointer left, gconstpointer right)
{
	const struct thread_pool *first = *(struct thread_pool *const *)left;
	const struct thread_pool *second = *(struct thread_pool *const *)right;
	uint64_t a = thread_time_occupied(&first->time), b = thread_time_occupied(&second->time);

	return (int)first->role - (int)second->role ?: (a < b) - (a > b);
}

static void pool_destroy(gpointer pool)
{
	g_free(((struct thread_pool *)pool)->name);
	g_free(pool);
}

GPtrArray *thread_pools(const struct analysis *analysis)
{
	const struct catalog *catalog = analysis->catalog;
	GPtrArray *pools = g_ptr_array_new_with_free_func(pool_destroy);
	g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(sums_t) processes = sums_create(sizeof(struct sum));
	unsigned schedulers = count_schedulers(analysis);

	for (uint32_t id = 1; id < analysis->threads->len; id++) {
		if (!THREAD(id)->seen || !analysis_counts_thread(analysis, id))
			continue;
		g_autofree char *name = shared_name(analysis, id, schedulers);
		struct thread_pool *pool = g_hash_table_lookup(by_name, name);
		if (!pool) {
			pool = g_new(struct thread_pool, 1);
			*pool = (struct thread_pool){ .name = g_steal_pointer(&name),
				                      .first = id,
				                      .role = thread_in_erlang(catalog, id).role };
			g_hash_table_insert(by_name, pool->name, pool);
			g_ptr_array_add(pools, pool);
		}
		struct sum *process = sums_at(
			processes, SUM_KEY(pool->first, catalog_thread(catalog, id)->process));
		pool->processes += !process->count++;
		pool->threads += 1 + THREAD(id)->successors;
		pool->life_ns += thread_life(THREAD(id));
		thread_time_add(&pool->time, &THREAD(id)->time);
	}
	for (guint i = 0; i < pools->len; i++) {
		struct thread_pool *pool = pools->pdata[i];
		if (pool->threads == 1) {
			g_free(pool->name);
			pool->name = own_name(catalog, pool->first);
		}
	}
	g_ptr_array_sort(pools, by_occupation);
	return pools;
}
