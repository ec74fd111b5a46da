#include "tune/search.h"

#include <math.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/units.h"

enum {
	SEARCH_ROUNDS_MAX = 8,
	FINAL_PAIRS_MIN = 4
};

/* The 97.5th percentile of Student's t, by the number of pairs. */
static const double T_BY_PAIRS[RACE_RUNS_MAX + 1] = {
	[2] = 12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228, 2.201,
};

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
static struct estimate gain(const struct race *race, const struct series *series,
                            const struct series *base)
{
	struct estimate change =
		race->maximise ? series_compare(series, base) : series_compare(base, series);
	if (change.is_ratio)
		return change;
	double scale = fmax(fabs(series_median(base)), fabs(series_median(series))) ?: 1;
	return (struct estimate){ true, 1 + change.middle / scale, 1 + change.low / scale,
		                  1 + change.high / scale };
}

static uint64_t time_left(const struct race *race)
{
	return race->budget_ns - MIN(race->spent_ns, race->budget_ns);
}

/* Adds a run to `series`. False when the race cannot go on. */
static bool measure(struct race *race, struct entrant *entrant, struct series *series,
                    GError **error)
{
	bool is_default = entrant == race->entrants;
	uint64_t patience = is_default ? UINT64_MAX : 4 * race->slowest_default_ns + 2 * NS_PER_S;
	uint64_t limit = MIN(patience, time_left(race));
	if (!limit)
		return false;

	struct run run = race->run(race, entrant, limit);
	race->runs++;
	race->spent_ns += entrant->last_ns = run.ns;
	switch (run.end) {
	case RUN_MEASURED:
		series->values[series->count++] = run.value;
		if (is_default)
			race->slowest_default_ns = MAX(race->slowest_default_ns, run.ns);
		return true;
	case RUN_FAILED:
		entrant->standing = STANDING_FAILED;
		entrant->failure = run.failure;
		return !is_default || error_set(error, "with no options, run %d of the command %s",
		                                race->runs, run.failure);
	case RUN_TIMED_OUT:
		if (limit == patience)
			entrant->standing = STANDING_TOO_SLOW;
		return limit == patience;
	default:
		race->interrupted = true;
		return false;
	}
}

/* The first run fills the caches and shows what a run costs. It is not counted. */
static bool warm_up(struct race *race, GError **error)
{
	if (!measure(race, race->entrants, &(struct series){ 0 }, error)) {
		if (!*error && !race->interrupted)
			g_set_error(
				error, TREADLE_ERROR, ERROR_FAILED,
				"the command had not ended after the whole budget of %s\n"
				"Give one that does a fixed job and exits, or a larger --budget.",
				format_duration(race->budget_ns).text);
		return false;
	}
	int least_runs = 1 + race->size + 2 * FINAL_PAIRS_MIN;
	if (least_runs * race->spent_ns <= race->budget_ns)
		return true;
	return error_set(error,
	                 "one run takes %s, and the %d runs needed do not fit in %s\n"
	                 "Give --budget %.0fs or more, or a shorter job.",
	                 format_duration(race->spent_ns).text, least_runs,
	                 format_duration(race->budget_ns).text,
	                 ceil(1.5 * least_runs * race->spent_ns / NS_PER_S));
}

static bool is_in(const struct entrant *entrant)
{
	return entrant->standing == STANDING_RUNNING || entrant->standing == STANDING_DEFAULT;
}

static bool run_round(struct race *race, GError **error)
{
	g_autoptr(GPtrArray) order = g_ptr_array_new();
	for (int i = 0; i < race->size; i++)
		g_ptr_array_insert(order, g_rand_int_range(race->random, 0, i + 1),
		                   &race->entrants[i]);
	race->round++;
	for (int i = 0; i < race->size; i++) {
		struct entrant *entrant = order->pdata[i];
		if (is_in(entrant) && !measure(race, entrant, &entrant->search, error))
			return false;
	}
	return true;
}

static struct estimate search_gain(const struct race *race, const struct entrant *entrant)
{
	return gain(race, &entrant->search, &race->entrants->search);
}

/* NULL when nothing that is still running looks worth an option. */
static struct entrant *leader(const struct race *race)
{
	struct entrant *best = NULL;
	double most = RACE_LEAST_GAIN;
	for (struct entrant *each = race->entrants + 1; each < race->entrants + race->size;
	     each++) {
		if (is_in(each) && search_gain(race, each).middle > most) {
			best = each;
			most = search_gain(race, each).middle;
		}
	}
	return best;
}

static void retire(const struct race *race, struct entrant *entrant)
{
	struct estimate estimate = search_gain(race, entrant);
	if (estimate.low > RACE_LEAST_GAIN)
		entrant->standing = STANDING_BEATEN;
	else if (estimate.high < 1 / RACE_LEAST_GAIN)
		entrant->standing = STANDING_WORSE;
	else
		entrant->standing =
			estimate.high < RACE_LEAST_GAIN ? STANDING_NO_GAIN : STANDING_UNCLEAR;
}

/* Drops what clearly cannot win, and returns whether another round is worth its time. */
static bool thin_out(struct race *race)
{
	const struct entrant *first = leader(race);
	uint64_t round_ns = race->entrants->last_ns;
	int rivals = 0;

	for (struct entrant *each = race->entrants + 1; each < race->entrants + race->size;
	     each++) {
		if (!is_in(each))
			continue;
		if (each != first &&
		    (search_gain(race, each).high < RACE_LEAST_GAIN ||
		     (first && gain(race, &each->search, &first->search).high < 1))) {
			retire(race, each);
			continue;
		}
		rivals += each != first;
		round_ns += each->last_ns;
	}
	uint64_t pair_ns = race->entrants->last_ns + (first ?: race->entrants)->last_ns;
	uint64_t reserve = CLAMP(race->budget_ns * 2 / 5, (FINAL_PAIRS_MIN + 1) * pair_ns,
	                         (RACE_RUNS_MAX + 1) * pair_ns);
	return rivals && race->round < SEARCH_ROUNDS_MAX && round_ns + reserve <= time_left(race);
}

static void run_final(struct race *race, GError **error)
{
	struct entrant *finalist = race->finalist, *pair[] = { race->entrants, finalist };
	struct series *series[] = { &race->final_default, &race->final };
	/* With a tenth to spare, or the last pair would often be cut short. */
	uint64_t affordable =
		time_left(race) / 10 * 9 / MAX(pair[0]->last_ns + finalist->last_ns, 1);
	int pairs = CLAMP(affordable, FINAL_PAIRS_MIN, RACE_RUNS_MAX);

	/* Sides go 0 1, 1 0, 0 1: neither always runs first. */
	for (int i = 0; i < 2 * pairs && is_in(finalist); i++) {
		int side = (i + 1) / 2 % 2;
		if (!measure(race, pair[side], series[side], error))
			break;
	}
	if (!is_in(finalist))
		return;
	bool confirmed = !race->interrupted &&
	                 gain(race, &race->final, &race->final_default).low > RACE_LEAST_GAIN;
	finalist->standing = confirmed ? STANDING_BEST : STANDING_UNCONFIRMED;
}

bool race_run(struct race *race, GError **error)
{
	g_autoptr(GError) failure = NULL;

	race->entrants->standing = STANDING_DEFAULT;
	if (warm_up(race, &failure))
		while (run_round(race, &failure) && thin_out(race))
			continue;
	if (!failure && !race->interrupted && (race->finalist = leader(race)))
		run_final(race, &failure);
	if (failure) {
		g_propagate_error(error, g_steal_pointer(&failure));
		return false;
	}
	for (int i = 1; i < race->size; i++)
		if (is_in(&race->entrants[i]))
			retire(race, &race->entrants[i]);
	return true;
}

const struct entrant *race_winner(const struct race *race)
{
	return race->finalist && race->finalist->standing == STANDING_BEST ? race->finalist : NULL;
}
