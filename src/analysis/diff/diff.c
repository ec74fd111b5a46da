#include "analysis/diff/diff.h"

#include <math.h>
#include <string.h>

#include "analysis/thread_pools.h"
#include "base/text.h"
#include "base/units.h"

enum {
	/* One or two long waits can be the machine's doing. */
	RECURRENCES = 3,
};

/* Below these a difference is within what two runs of one program show. */
static const double least_waiting_rate = 20 * NS_PER_MS; /* a second */
static const double least_waiting = 50 * NS_PER_MS;      /* in all */
static const double least_longer_wait = 15 * NS_PER_MS;
static const double least_longer_wait_ratio = 1.5;

double diff_rate(const struct diff *diff, enum side side, uint64_t amount)
{
	return (double)amount * NS_PER_S / MAX(diff->sides[side].duration, 1);
}

static void totals_add(struct totals *totals, const struct thread_figures *thread,
                       const struct blocked_time *blocked)
{
	totals->threads++;
	for (int state = 0; state < STATE_COUNT; state++)
		totals->blocked.ns[state] += blocked->ns[state];
	histogram_merge(&totals->holds, &thread->holds);
	histogram_merge(&totals->waits, &thread->waits);
}

static void totals_deinit(struct totals *totals)
{
	histogram_deinit(&totals->holds);
	histogram_deinit(&totals->waits);
}

static struct pool_pair *find_pool(struct diff *diff, GHashTable *pools, const char *name)
{
	g_autofree char *key = text_pool_name(name);
	guint place = GPOINTER_TO_UINT(g_hash_table_lookup(pools, key));

	if (!place) {
		g_array_append_vals(diff->pools, &(struct pool_pair){ .name = g_strdup(name) }, 1);
		place = diff->pools->len;
		g_hash_table_insert(pools, g_strdup(key), GUINT_TO_POINTER(place));
	}
	struct pool_pair *pool = &g_array_index(diff->pools, struct pool_pair, place - 1);
	if (strcmp(pool->name, name) != 0) {
		g_free(pool->name);
		pool->name = g_steal_pointer(&key);
	}
	return pool;
}

static void add_threads(struct diff *diff, enum side which, GHashTable *pools)
{
	struct diff_side *side = &diff->sides[which];
	const GArray *threads = side->analysis->threads;
	bool has_gil = analysis_has_gil(side->analysis);
	double running = 0, runnable = 0;

	for (uint32_t id = 1; id < threads->len; id++) {
		const struct thread_figures *thread =
			&g_array_index(threads, struct thread_figures, id);
		const char *name = catalog_thread_name(side->analysis->catalog, id);
		const struct blocked_time *blocked =
			id_array_at(side->blocked->threads, struct blocked_time, id);
		/* Beside a GIL, a library's own threads matter only when they are held up. */
		bool matters =
			has_gil ? thread->gil ||
					  *catalog_thread(side->analysis->catalog, id)->name ||
					  held_up_ns(blocked)
				: !thread_is_helper(side->analysis, id);

		if (!thread->seen || !matters)
			continue;
		if (thread->has_cpu_time && thread->has_runqueue) {
			running += thread->cpu_ns;
			runnable += thread->runqueue_ns;
		}
		if (analysis_counts_thread(side->analysis, id)) {
			totals_add(&side->totals, thread, blocked);
			totals_add(&find_pool(diff, pools, name)->totals[which], thread, blocked);
		}
	}
	side->slowdown = running ? 1 + runnable / running : 1;
}

/* Unlike a percentile, it cannot rise because short waits went away. */
static uint64_t nth_longest_wait(const struct diff_side *side, const struct histogram *waits,
                                 double nth, uint64_t shorter)
{
	double rank = round(nth * side->duration / MAX(shorter, 1));

	if (!rank || rank > waits->count)
		return 0;
	return histogram_percentile(waits, (waits->count - rank + 0.5) / waits->count);
}

static void add_findings(struct diff *diff, enum side side)
{
	const GArray *findings = diff->sides[side].analysis->findings;

	for (guint i = 0; i < findings->len; i++) {
		const struct finding *finding = &g_array_index(findings, struct finding, i);
		guint at = 0;

		while (at < diff->findings->len &&
		       strcmp(g_array_index(diff->findings, struct finding_pair, at).kind,
		              finding->kind) != 0)
			at++;
		if (at == diff->findings->len)
			g_array_append_vals(diff->findings,
			                    &(struct finding_pair){ .kind = finding->kind }, 1);
		struct finding_pair *pair = &g_array_index(diff->findings, struct finding_pair, at);
		pair->finding[side] = pair->finding[side] ?: finding;
	}
}

static double change(const struct diff *diff, uint64_t before, uint64_t after)
{
	return fabs(diff_rate(diff, AFTER, after) - diff_rate(diff, BEFORE, before));
}

static double pool_change(const struct diff *diff, const struct pool_pair *pool)
{
	return change(diff, totals_waiting(&pool->totals[BEFORE]),
	              totals_waiting(&pool->totals[AFTER]));
}

static double site_change(const struct diff *diff, const struct site_pair *site)
{
	return change(diff, site_pair_wait(site, BEFORE), site_pair_wait(site, AFTER));
}

static int larger_first(double a, double b)
{
	return (a < b) - (a > b);
}

static int compare_pools(const void *a, const void *b, void *diff)
{
	return larger_first(pool_change(diff, a), pool_change(diff, b));
}

static int compare_sites(const void *a, const void *b, void *diff)
{
	return larger_first(site_change(diff, a), site_change(diff, b));
}

static GArray *list_culprits(const struct blocked *blocked)
{
	g_autoptr(GPtrArray) sites = sums_ranked(blocked->culprits);
	GArray *culprits = g_array_new(FALSE, FALSE, sizeof(struct blame));

	for (guint i = 0; i < sites->len; i++) {
		const struct sum *site = sites->pdata[i];
		g_array_append_vals(
			culprits,
			&(struct blame){ .site = site->key.ids[0], .wait_ns = site->total }, 1);
	}
	return culprits;
}

static void find_long_waits(struct diff_side *side, uint64_t shorter)
{
	const struct histogram *gil = &side->totals.waits, *locks = &side->blocked->waits;

	side->rare_wait = nth_longest_wait(side, gil, 1, shorter);
	side->recurring_wait = nth_longest_wait(side, gil, RECURRENCES, shorter);
	side->rare_lock_wait = nth_longest_wait(side, locks, 1, shorter);
	side->recurring_lock_wait = nth_longest_wait(side, locks, RECURRENCES, shorter);
}

static GArray *pair_sites(struct diff *diff, GArray *before, GArray *after)
{
	const struct catalog *catalogs[SIDES] = { diff->sides[BEFORE].analysis->catalog,
		                                  diff->sides[AFTER].analysis->catalog };
	GArray *pairs = g_array_new(FALSE, FALSE, sizeof(struct site_pair));

	diff_match_sites(catalogs, (GArray *[]){ before, after }, pairs);
	g_array_sort_with_data(pairs, compare_sites, diff);
	return pairs;
}

struct diff *diff_create(struct analysis *const analyses[SIDES],
                         struct blocked *const blocked[SIDES])
{
	g_autoptr(GHashTable) pools = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct diff *diff = g_new0(struct diff, 1);
	struct diff_side *sides = diff->sides;

	diff->pools = g_array_new(FALSE, FALSE, sizeof(struct pool_pair));
	diff->findings = g_array_new(FALSE, FALSE, sizeof(struct finding_pair));
	for (enum side side = BEFORE; side < SIDES; side++) {
		sides[side] = (struct diff_side){ .analysis = analyses[side],
			                          .blocked = blocked[side],
			                          .culprits = list_culprits(blocked[side]),
			                          .duration = analyses[side]->end -
			                                      analyses[side]->start };
		add_threads(diff, side, pools);
	}
	for (enum side side = BEFORE; side < SIDES; side++)
		find_long_waits(&sides[side], MIN(sides[BEFORE].duration, sides[AFTER].duration));
	add_findings(diff, AFTER);
	add_findings(diff, BEFORE);
	diff->sites = pair_sites(diff, analyses[BEFORE]->blame, analyses[AFTER]->blame);
	diff->culprits = pair_sites(diff, sides[BEFORE].culprits, sides[AFTER].culprits);
	g_array_sort_with_data(diff->pools, compare_pools, diff);
	return diff;
}

void diff_destroy(struct diff *diff)
{
	for (enum side side = BEFORE; side < SIDES; side++) {
		totals_deinit(&diff->sides[side].totals);
		g_array_unref(diff->sides[side].culprits);
		for (guint i = 0; i < diff->pools->len; i++)
			totals_deinit(
				&g_array_index(diff->pools, struct pool_pair, i).totals[side]);
	}
	for (guint i = 0; i < diff->pools->len; i++)
		g_free(g_array_index(diff->pools, struct pool_pair, i).name);
	g_array_unref(diff->pools);
	g_array_unref(diff->sites);
	g_array_unref(diff->culprits);
	g_array_unref(diff->findings);
	g_free(diff);
}

/*
 * A busy machine stretches holds and wake-ups, and so the waits. The limits stretch with it: the
 * ratio by how much busier the machine was the second time, the margin by how busy it was then.
 */
static double limit(const struct diff *diff, double before, double ratio, double margin)
{
	double slowdown = diff->sides[AFTER].slowdown;

	return before * ratio * MAX(slowdown / diff->sides[BEFORE].slowdown, 1) + margin * slowdown;
}

/* Threads that no longer queue for one thing reach the next sooner. Waiting that only moves passes.
 */
static double rate_limit(const struct diff *diff, const struct check *check,
                         const struct check *other, double tolerance)
{
	return limit(diff, check->values[BEFORE], 1 + tolerance,
	             MAX(least_waiting_rate, diff_rate(diff, AFTER, least_waiting))) +
	       MAX(other->values[BEFORE] - other->values[AFTER], 0);
}

struct verdict diff_judge(const struct diff *diff, double tolerance)
{
	const struct diff_side *before = &diff->sides[BEFORE];
	double longer = MAX(1 + tolerance, least_longer_wait_ratio);
	struct verdict verdict = { 0 };
	struct check *checks = verdict.checks;
	struct check *gil = &checks[MEASURE_WAITING], *held_up = &checks[MEASURE_HELD_UP];

	for (enum side which = BEFORE; which < SIDES; which++) {
		const struct diff_side *side = &diff->sides[which];
		gil->values[which] = diff_rate(diff, which, side->totals.waits.sum);
		held_up->values[which] = diff_rate(diff, which, held_up_ns(&side->totals.blocked));
		checks[MEASURE_RECURRING_WAIT].values[which] = side->recurring_wait;
		checks[MEASURE_RECURRING_LOCK_WAIT].values[which] = side->recurring_lock_wait;
	}
	gil->limit = rate_limit(diff, gil, held_up, tolerance);
	held_up->limit = rate_limit(diff, held_up, gil, tolerance);
	/* From the longest before, or a stall seen twice and then three times would fail. */
	checks[MEASURE_RECURRING_WAIT].limit =
		limit(diff, before->rare_wait, longer, least_longer_wait);
	/* An owner that waits for the GIL passes that wait on to those who want its lock. */
	checks[MEASURE_RECURRING_LOCK_WAIT].limit =
		limit(diff, before->rare_lock_wait + before->rare_wait, longer, least_longer_wait);
	for (enum measure measure = 0; measure < MEASURES; measure++)
		verdict.regressed |= checks[measure].values[AFTER] > checks[measure].limit;
	return verdict;
}
