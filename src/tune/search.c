#include "tune/search.h"

#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/units.h"

enum {
	SEARCH_ROUNDS_MAX = 8,
	CONTENDERS_MIN = 3,
	COMBINED_PAIRS_MAX = 5,
	FINAL_PAIRS_MIN = 4,
};

/* The 97.5th percentile of Student's t, by the number of pairs. */
static const double T_BY_PAIRS[SEARCH_RUNS_MAX + 1] = {
	[2] = 12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228, 2.201,
};

void candidate_deinit(struct candidate *candidate)
{
	g_strfreev(candidate->options);
	g_strfreev(candidate->command);
	g_strfreev(candidate->parameters);
	g_free(candidate->failure);
}

struct estimate series_compare(const struct series *series, const struct series *base)
{
	int pairs = MIN(series->count, base->count);
	bool is_ratio = true;
	for (int i = 0; i < pairs; i++)
		is_ratio &= series->values[i] > 0 && base->values[i] > 0;
	if (!pairs)
		return (struct estimate){ true, NAN, NAN, NAN };

	double mean = 0, squares = 0;
	for (int i = 0; i < pairs; i++) {
		double a = series->values[i], b = base->values[i];
		double change = is_ratio ? log(a) - log(b) : a - b, step = change - mean;
		mean += step / (i + 1);
		squares += step * (change - mean);
	}
	double reach =
		pairs > 1 ? T_BY_PAIRS[pairs] * sqrt(squares / (pairs - 1) / pairs) : INFINITY;
	if (is_ratio)
		return (struct estimate){ true, exp(mean), exp(mean - reach), exp(mean + reach) };
	return (struct estimate){ false, mean, mean - reach, mean + reach };
}

static int by_value(const void *a, const void *b)
{
	double x = *(const double *)a, y = *(const double *)b;
	return (x > y) - (x < y);
}

double series_median(const struct series *series)
{
	struct series sorted = *series;
	if (!sorted.count)
		return NAN;
	qsort(sorted.values, sorted.count, sizeof(double), by_value);
	return sorted.values[(sorted.count - 1) / 2] / 2 + sorted.values[sorted.count / 2] / 2;
}

/* How much better a series is than another, as a factor: above 1 is better. */
static struct estimate gain(const struct search *search, const struct series *series,
                            const struct series *base)
{
	struct estimate change =
		search->maximise ? series_compare(series, base) : series_compare(base, series);
	if (change.is_ratio)
		return change;
	double scale = fmax(fabs(series_median(base)), fabs(series_median(series))) ?: 1;
	return (struct estimate){ true, 1 + change.middle / scale, 1 + change.low / scale,
		                  1 + change.high / scale };
}

static uint64_t time_left(const struct search *search)
{
	return search->budget_ns - MIN(search->spent_ns, search->budget_ns);
}

/* How long a run with other settings than the default's may take. */
static uint64_t patience_ns(const struct search *search)
{
	return 4 * search->slowest_default_ns + 2 * NS_PER_S;
}

/* Adds a run to `series`. False when the search cannot go on. */
static bool measure(struct search *search, struct candidate *candidate, struct series *series,
                    GError **error)
{
	bool is_default = candidate == search->candidates;
	uint64_t patience = is_default ? UINT64_MAX : patience_ns(search);
	uint64_t limit = MIN(patience, time_left(search));
	if (!limit)
		return false;

	struct run run = search->run(search, candidate, limit);
	search->runs++;
	search->spent_ns += candidate->last_ns = run.ns;
	switch (run.end) {
	case RUN_MEASURED:
		series->values[series->count++] = run.value;
		if (is_default)
			search->slowest_default_ns = MAX(search->slowest_default_ns, run.ns);
		return true;
	case RUN_FAILED:
		candidate->standing = STANDING_FAILED;
		candidate->failure = run.failure;
		return !is_default || error_set(error, "with no options, run %d of the command %s",
		                                search->runs, run.failure);
	case RUN_TIMED_OUT:
		if (limit == patience)
			candidate->standing = STANDING_TOO_SLOW;
		return limit == patience;
	default:
		search->interrupted = true;
		return false;
	}
}

/* The first run fills the caches and shows what a run costs. It is not counted. */
static bool warm_up(struct search *search, GError **error)
{
	if (!measure(search, search->candidates, &(struct series){ 0 }, error)) {
		if (!*error && !search->interrupted)
			g_set_error(
				error, TREADLE_ERROR, ERROR_FAILED,
				"the command had not ended after the whole budget of %s\n"
				"Give one that does a fixed job and exits, or a larger --budget.",
				format_duration(search->budget_ns).text);
		return false;
	}
	uint64_t run_ns = search->spent_ns;
	if (search->choose)
		search->choose(search, MIN(patience_ns(search), time_left(search)));
	if (search->interrupted)
		return false;

	int least_runs = search->runs + search->size + 2 * FINAL_PAIRS_MIN;
	if (least_runs * run_ns <= search->budget_ns)
		return true;
	return error_set(error,
	                 "one run takes %s, and the %d runs needed do not fit in %s\n"
	                 "Give --budget %.0fs or more, or a shorter job.",
	                 format_duration(run_ns).text, least_runs,
	                 format_duration(search->budget_ns).text,
	                 ceil(1.5 * least_runs * run_ns / NS_PER_S));
}

static bool is_in(const struct candidate *candidate)
{
	return candidate->standing == STANDING_RUNNING || candidate->standing == STANDING_DEFAULT;
}

static bool run_round(struct search *search, GError **error)
{
	g_autoptr(GPtrArray) order = g_ptr_array_new();
	for (int i = 0; i < search->size; i++)
		g_ptr_array_insert(order, g_rand_int_range(search->random, 0, i + 1),
		                   &search->candidates[i]);
	search->round++;
	for (int i = 0; i < search->size; i++) {
		struct candidate *candidate = order->pdata[i];
		if (is_in(candidate) && !measure(search, candidate, &candidate->search, error))
			return false;
	}
	return true;
}

static struct estimate search_gain(const struct search *search, const struct candidate *candidate)
{
	return gain(search, &candidate->search, &search->candidates->search);
}

/* Of all, or of the group that `member` is in. NULL when none that is still running looks worth it.
 */
static struct candidate *leader(const struct search *search, const struct candidate *member)
{
	struct candidate *best = NULL;
	double most = SEARCH_LEAST_GAIN;
	for (struct candidate *each = search->candidates + 1;
	     each < search->candidates + search->size; each++) {
		if (is_in(each) && (!member || each->group == member->group) &&
		    search_gain(search, each).middle > most) {
			best = each;
			most = search_gain(search, each).middle;
		}
	}
	return best;
}

static void retire(const struct search *search, struct candidate *candidate)
{
	struct estimate estimate = search_gain(search, candidate);
	if (estimate.low > SEARCH_LEAST_GAIN)
		candidate->standing = STANDING_BEATEN;
	else if (estimate.high < 1 / SEARCH_LEAST_GAIN)
		candidate->standing = STANDING_WORSE;
	else
		candidate->standing =
			estimate.high < SEARCH_LEAST_GAIN ? STANDING_NO_GAIN : STANDING_UNCLEAR;
}

/* Where time is too short for a whole round, it is better spent on the most promising few. */
static bool fit_round(struct search *search, uint64_t spare_ns)
{
	for (;;) {
		struct candidate *worst = NULL;
		uint64_t round_ns = search->candidates->last_ns;
		int count = 0;

		for (struct candidate *each = search->candidates + 1;
		     each < search->candidates + search->size; each++) {
			if (!is_in(each))
				continue;
			count++;
			round_ns += each->last_ns;
			if (!worst ||
			    search_gain(search, each).middle < search_gain(search, worst).middle)
				worst = each;
		}
		if (round_ns <= spare_ns || count <= CONTENDERS_MIN)
			return round_ns <= spare_ns;
		retire(search, worst);
	}
}

/* Drops what clearly cannot win, and returns whether another round is worth its time. */
static bool thin_out(struct search *search)
{
	const struct candidate *first = leader(search, NULL);
	int undecided = 0;

	for (struct candidate *each = search->candidates + 1;
	     each < search->candidates + search->size; each++) {
		if (!is_in(each))
			continue;
		/* One that trails the leader of another group may still add to it. */
		const struct candidate *ahead = leader(search, each);
		if (each != first &&
		    (search_gain(search, each).high < SEARCH_LEAST_GAIN ||
		     (ahead && gain(search, &each->search, &ahead->search).high < 1))) {
			retire(search, each);
			continue;
		}
		undecided += each != first && (each != ahead || search_gain(search, each).low <= 1);
	}
	uint64_t pair_ns = search->candidates->last_ns + (first ?: search->candidates)->last_ns;
	uint64_t reserve = CLAMP(search->budget_ns * 2 / 5, (FINAL_PAIRS_MIN + 1) * pair_ns,
	                         (SEARCH_RUNS_MAX + COMBINED_PAIRS_MAX) * pair_ns);
	return undecided && search->round < SEARCH_ROUNDS_MAX &&
	       fit_round(search, time_left(search) - MIN(reserve, time_left(search)));
}

/* Sides go 0 1, 1 0, 0 1: neither always runs first. */
static void run_pairs(struct search *search, struct candidate *pair[2], struct series *series[2],
                      int pairs, GError **error)
{
	for (int i = 0; i < 2 * pairs && is_in(pair[0]) && is_in(pair[1]); i++) {
		int side = (i + 1) / 2 % 2;
		if (!measure(search, pair[side], series[side], error))
			break;
	}
}

/* Tries the leader together with the other groups' clear winners. Returns whichever does better. */
static struct candidate *try_together(struct search *search, struct candidate *first,
                                      GError **error)
{
	g_autoptr(GArray) winners = g_array_new(FALSE, FALSE, sizeof(int));

	for (int i = 1; i < search->size; i++) {
		const struct candidate *each = &search->candidates[i];
		if (each == first ||
		    (each == leader(search, each) && search_gain(search, each).low > 1))
			g_array_append_val(winners, i);
	}
	uint64_t final_ns = (FINAL_PAIRS_MIN + 1) * (search->candidates->last_ns + first->last_ns);
	uint64_t spare_ns = time_left(search) - MIN(final_ns, time_left(search));
	int pairs = MIN(spare_ns / MAX(2 * first->last_ns, 1), COMBINED_PAIRS_MAX);
	if (!search->combine || winners->len < 2 || !pairs)
		return first;

	struct candidate *together = search->combined = &search->candidates[search->size];
	*together = search->combine(search, &g_array_index(winners, int, 0), winners->len);
	search->size++;
	struct series alone = { 0 };
	run_pairs(search, (struct candidate *[]){ together, first },
	          (struct series *[]){ &together->search, &alone }, pairs, error);
	if (!is_in(first))
		return leader(search, NULL);
	return is_in(together) && gain(search, &together->search, &alone).middle > SEARCH_LEAST_GAIN
	               ? together
	               : first;
}

static void run_final(struct search *search, GError **error)
{
	struct candidate *finalist = search->finalist, *pair[] = { search->candidates, finalist };
	struct series *series[] = { &search->final_default, &search->final };
	/* With a tenth to spare, or the last pair would often be cut short. */
	uint64_t affordable =
		time_left(search) / 10 * 9 / MAX(pair[0]->last_ns + finalist->last_ns, 1);
	int pairs = CLAMP(affordable, FINAL_PAIRS_MIN, SEARCH_RUNS_MAX);

	run_pairs(search, pair, series, pairs, error);
	if (!is_in(finalist))
		return;
	bool confirmed =
		!search->interrupted &&
		gain(search, &search->final, &search->final_default).low > SEARCH_LEAST_GAIN;
	finalist->standing = confirmed ? STANDING_BEST : STANDING_UNCONFIRMED;
}

bool search_run(struct search *search, GError **error)
{
	g_autoptr(GError) failure = NULL;

	search->candidates->standing = STANDING_DEFAULT;
	if (warm_up(search, &failure))
		while (run_round(search, &failure) && thin_out(search))
			continue;
	struct candidate *first = failure || search->interrupted ? NULL : leader(search, NULL);
	if (first)
		first = try_together(search, first, &failure);
	if (!failure && !search->interrupted && (search->finalist = first))
		run_final(search, &failure);
	if (failure) {
		g_propagate_error(error, g_steal_pointer(&failure));
		return false;
	}
	for (int i = 1; i < search->size; i++)
		if (is_in(&search->candidates[i]))
			retire(search, &search->candidates[i]);
	return true;
}

const struct candidate *search_winner(const struct search *search)
{
	return search->finalist && search->finalist->standing == STANDING_BEST ? search->finalist
	                                                                       : NULL;
}
