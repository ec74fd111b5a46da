#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "analysis/live/trigger.h"
#include "base/units.h"

static const struct trigger fresh = { .keep = 10 * NS_PER_S, .cooldown = 60 * NS_PER_S };

/* Whether a stall that starts at this second has earned a trace two seconds later. */
static bool earns_trace(struct trigger *trigger, uint64_t second, uint64_t ms)
{
	uint64_t start = second * NS_PER_S;

	trigger_note(trigger, &(struct span){ .start = start, .end = start + ms * NS_PER_MS },
	             true);
	assert_false(trigger_fires(trigger, start + ms * NS_PER_MS, false));
	return trigger_fires(trigger, start + 2 * NS_PER_S, false);
}

static void endless_stalls_get_a_burst_and_then_one_trace_a_cooldown(void **state)
{
	struct trigger trigger = fresh;
	int traces = 0;

	for (int second = 0; second < 600; second += 3)
		traces += earns_trace(&trigger, second, 150);
	assert_int_equal(traces, TRIGGER_BURST + 9);
}

static void a_much_worse_stall_passes_the_limit(void **state)
{
	struct trigger trigger = fresh;

	for (int i = 0; i < TRIGGER_BURST; i++)
		assert_true(earns_trace(&trigger, 3 * i, 150));
	assert_false(earns_trace(&trigger, 10, 290));
	assert_true(earns_trace(&trigger, 13, 300));
	assert_false(earns_trace(&trigger, 16, 300));
}

static void an_endless_wait_gets_one_trace_that_holds_its_start(void **state)
{
	struct trigger trigger = fresh;

	for (uint64_t second = 101; second < 1000; second++) {
		struct span wait = { .start = 100 * NS_PER_S, .end = second * NS_PER_S };
		trigger_note(&trigger, &wait, false);
		assert_int_equal(trigger_fires(&trigger, wait.end, false), second == 105);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(endless_stalls_get_a_burst_and_then_one_trace_a_cooldown),
		cmocka_unit_test(a_much_worse_stall_passes_the_limit),
		cmocka_unit_test(an_endless_wait_gets_one_trace_that_holds_its_start),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
