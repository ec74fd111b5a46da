#include "analysis/diff/diff.h"

#include <math.h>
#include <string.h>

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

static void totals_add(struct totals *totals, const struct thread_figures *thread)
{
	totals->threads++;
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
	double running = 0, runnable = 0;

	for (uint32_t id = 1; id < threads->len; id++) {
		const struct thread_figures *thread =
			&g_array_index(threads, struct thread_figures, id);
		const char *name = catalog_thread_name(side->analysis->catalog, id);

		if (!thread->seen || !thread->gil)
			continue;
		if (thread->has_cpu_time && thread->has_runqueue) {
			running += thread->cpu_ns;
			runnable += thread->runqueue_ns;
		}
		if (analysis_counts_thread(side->analysis, id)) {
			totals_add(&side->totals, thread);
			totals_add(&find_pool(diff, pools, name)->totals[which], thread);
		}
	}
	side->slowdown = running ? 1 + runnable / running : 1;
}

/* Unlike a percentile, it cannot rise because short waits went away. */
static uint64_t nth_longest_wait(const struct diff_side *side, double nth, uint64_t shorter)
{
	const struct histogram *waits = &side->totals.waits;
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
	return change(diff, pool->totals[BEFORE].waits.sum, pool->totals[AFTER].waits.sum);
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

struct diff *diff_create(const struct analysis *before, const struct analysis *after)
{
	g_autoptr(GHashTable) pools = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct diff *diff = g_new(struct diff, 1);

	*diff = (struct diff){
		.sides = { { .analysis = before, .duration = before->end - before->start },
		           { .analysis = after, .duration = after->end - after->start } },
		.pools = g_array_new(FALSE, FALSE, sizeof(struct pool_pair)),
		.sites = g_array_new(FALSE, FALSE, sizeof(struct site_pair)),
		.findings = g_array_new(FALSE, FALSE, sizeof(struct finding_pair)),
	};
	uint64_t shorter = MIN(diff->sides[BEFORE].duration, diff->sides[AFTER].duration);
	for (enum side side = BEFORE; side < SIDES; side++) {
		add_threads(diff, side, pools);
		diff->sides[side].rare_wait = nth_longest_wait(&diff->sides[side], 1, shorter);
		diff->sides[side].recurring_wait =
			nth_longest_wait(&diff->sides[side], RECURRENCES, shorter);
	}
	add_findings(diff, AFTER);
	add_findings(diff, BEFORE);
	diff_match_sites(before, after, diff->sites);
	g_array_sort_with_data(diff->pools, compare_pools, diff);
	g_array_sort_with_data(diff->sites, compare_sites, diff);
	return diff;
}

void diff_destroy(struct diff *diff)
{
	for (enum side side = BEFORE; side < SIDES; side++) {
		totals_deinit(&diff->sides[side].totals);
		for (guint i = 0; i < diff->pools->len; i++)
			totals_deinit(
				&g_array_index(diff->pools, struct pool_pair, i).totals[side]);
	}
	for (guint i = 0; i < diff->pools->len; i++)
		g_free(g_array_index(diff->pools, struct pool_pair, i).name);
	g_array_unref(diff->pools);
	g_array_unref(diff->sites);
	g_array_unref(diff->findings);
	g_free(diff);
}

/*
 * A busy machine stretches holds and wake-ups, and so the waits. The limits stretch with it: the
 * ratio by how much busier the machine was the second time, the margin by how busy it was then.
 */
struct verdict diff_judge(const struct diff *diff, double tolerance)
{
	const struct diff_side *after = &diff->sides[AFTER];
	double busier = MAX(after->slowdown / diff->sides[BEFORE].slowdown, 1);
	struct verdict verdict = { 0 };
	struct check *waiting = &verdict.checks[MEASURE_WAITING];
	struct check *recurring = &verdict.checks[MEASURE_RECURRING_WAIT];

	for (enum side side = BEFORE; side < SIDES; side++) {
		waiting->values[side] = diff_rate(diff, side, diff->sides[side].totals.waits.sum);
		recurring->values[side] = diff->sides[side].recurring_wait;
	}
	waiting->limit =
		waiting->values[BEFORE] * (1 + tolerance) * busier +
		MAX(least_waiting_rate, diff_rate(diff, AFTER, least_waiting)) * after->slowdown;
	/* From the longest before, or a stall seen twice and then three times would fail. */
	recurring->limit = diff->sides[BEFORE].rare_wait *
	                           MAX(1 + tolerance, least_longer_wait_ratio) * busier +
	                   least_longer_wait * after->slowdown;
	for (enum measure measure = 0; measure < MEASURES; measure++)
		verdict.regressed |=
			verdict.checks[measure].values[AFTER] > verdict.checks[measure].limit;
	return verdict;
}
