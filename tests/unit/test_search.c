/* The search on simulated runs, where the truth is known and thousands of searches take no time. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>

#include "base/units.h"
#include "tune/search.h"

enum {
	SIZE = 8,
	SEARCHES = 1000
};

struct world {
	double seconds[SIZE], noise, slowing_per_run;
};

static struct run simulate(const struct search *search, const struct candidate *candidate,
                           uint64_t limit_ns)
{
	const struct world *world = search->context;
	double luck = -6;
	for (int i = 0; i < 12; i++)
		luck += g_rand_double(search->random);
	double seconds = world->seconds[candidate - search->candidates] * exp(luck * world->noise) *
	                 (1 + world->slowing_per_run * search->runs);
	if (seconds * NS_PER_S > limit_ns)
		return (struct run){ .end = RUN_TIMED_OUT, .ns = limit_ns };
	return (struct run){ .value = seconds, .ns = seconds * NS_PER_S };
}

/* How often each candidate wins; the default's count is of searches with no winner. */
static void count_wins(struct world world, int budget_s, int wins[SIZE])
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	for (int i = 0; i < SEARCHES; i++) {
		struct candidate candidates[SIZE] = { 0 };
		struct search search = { .candidates = candidates,
			                 .size = SIZE,
			                 .budget_ns = budget_s * NS_PER_S,
			                 .run = simulate,
			                 .context = &world,
			                 .random = random };
		assert_true(search_run(&search, NULL));
		assert_true(search.spent_ns <= search.budget_ns);
		wins[(search_winner(&search) ?: candidates) - candidates]++;
	}
}

static void equals_seldom_yield_a_winner(void **state)
{
	const struct world worlds[] = { { { 1, 1, 1, 1, 1, 1, 1, 1 }, .noise = 0.02 },
		                        { { 1, 1, 1, 1, 1, 1, 1, 1 }, .noise = 0.2 },
		                        { { 1, 1, 1, 1, 1, 1, 1, 1 }, 0.02, 0.03 } };
	for (size_t i = 0; i < G_N_ELEMENTS(worlds); i++) {
		int wins[SIZE] = { 0 };
		count_wins(worlds[i], 120, wins);
		assert_in_range(wins[0], SEARCHES * 975 / 1000, SEARCHES);
	}
}

static void the_best_is_found_among_good_and_hopeless_ones(void **state)
{
	int wins[SIZE] = { 0 };
	count_wins((struct world){ { 1, 1, 0.9, 50, 0.75, 2, 1, 1.1 }, .noise = 0.07 }, 120, wins);
	assert_in_range(wins[4], SEARCHES * 98 / 100, SEARCHES);
}

static void a_tight_budget_still_confirms_a_large_gain(void **state)
{
	int wins[SIZE] = { 0 };
	count_wins((struct world){ { 1, 1, 1, 0.5, 1, 1, 1, 1 }, .noise = 0.03 }, 20, wins);
	assert_int_equal(wins[3], SEARCHES);
}

/* Student's own example: the extra sleep that two drugs gave ten patients. */
static void the_interval_is_that_of_a_paired_t_test(void **state)
{
	const struct series first = { 10, { 0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0, 2 } };
	const struct series second = { 10, { 1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4 } };
	struct estimate estimate = series_compare(&second, &first);

	assert_false(estimate.is_ratio);
	assert_float_equal(estimate.middle, 1.58, 0.001);
	assert_float_equal(estimate.low, 0.700, 0.001);
	assert_float_equal(estimate.high, 2.460, 0.001);
	assert_float_equal(series_median(&first), 0.35, 0.001);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(equals_seldom_yield_a_winner),
		cmocka_unit_test(the_best_is_found_among_good_and_hopeless_ones),
		cmocka_unit_test(a_tight_budget_still_confirms_a_large_gain),
		cmocka_unit_test(the_interval_is_that_of_a_paired_t_test),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
