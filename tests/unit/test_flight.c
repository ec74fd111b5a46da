/* A flight recorder that is fed new stacks without end. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/units.h"
#include "trace/flight.h"

enum {
	DEPTH = 100,
	STACKS_A_SECOND = 400,
	SECONDS = 70, /* enough to fill the table, were nothing reused */
};

static uint32_t frame_at(struct catalog *catalog, uint32_t line)
{
	return catalog_intern(catalog, TABLE_FRAME, &(struct frame_entry){ .line = line });
}

/* A random walk down two lines. Its innermost line is its number. */
static uint32_t walk(struct catalog *catalog, GRand *random, uint32_t number)
{
	uint32_t branches[] = { frame_at(catalog, 1), frame_at(catalog, 2) };
	struct stack_entry entry = { 0 };

	for (int depth = 1; depth <= DEPTH; depth++) {
		entry.frame = depth < DEPTH ? branches[g_rand_boolean(random)]
		                            : frame_at(catalog, number);
		entry.caller = catalog_intern(catalog, TABLE_STACK, &entry);
	}
	return entry.caller;
}

static void check_stack(const struct catalog *catalog, uint32_t stack, uint32_t number)
{
	int depth = 0;

	assert_int_equal(catalog_frame(catalog, catalog_stack(catalog, stack)->frame)->line,
	                 number);
	for (; stack; stack = catalog_stack(catalog, stack)->caller)
		depth++;
	assert_int_equal(depth, DEPTH);
}

static void check_clip(struct flight *flight, uint64_t now, uint64_t step)
{
	g_autoptr(clip_t) clip = clip_create(flight, now, NULL);
	g_autoptr(trace_t) trace = clip_open(clip, NULL);
	const struct event *events;
	size_t samples = 0;

	for (size_t count; (count = trace_read(trace, &events));)
		for (size_t i = 0; i < count; i++, samples++)
			check_stack(trace_catalog(trace), events[i].value, events[i].time / step);
	assert_in_range(samples, STACKS_A_SECOND, 2 * STACKS_A_SECOND);
	assert_in_range(catalog_stack_count(trace_catalog(trace)), 0, 4 * STACKS_A_SECOND * DEPTH);
	assert_int_equal(json_object_size(catalog_facts(trace_catalog(trace))), 0);
}

static void old_stacks_go_and_no_id_comes_to_mean_another(void **state)
{
	const uint64_t step = NS_PER_S / STACKS_A_SECOND;
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct catalog *catalog = catalog_create();
	struct flight *flight = flight_create(catalog, NS_PER_S);
	uint32_t pinned = walk(catalog, random, 3), stale = walk(catalog, random, 4);
	uint64_t now = 0;

	catalog_add(catalog, TABLE_THREAD, &(struct thread_entry){ 0 });
	catalog_pin_stack(catalog, pinned, true);
	for (uint32_t number = 5; number < SECONDS * STACKS_A_SECOND; number++) {
		now = number * step;
		flight_add(
			flight,
			&(struct event){ now, walk(catalog, random, number), 1, 0, EVENT_SAMPLE },
			1);
		flight_advance(flight, now);
	}
	assert_in_range(catalog_size(catalog, TABLE_STACK), 0, 10 * STACKS_A_SECOND * DEPTH);
	check_stack(catalog, pinned, 3);
	assert_int_equal(catalog_stack(catalog, stale)->frame, 0);
	check_clip(flight, now, step);
	flight_destroy(flight);
	catalog_destroy(catalog);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(old_stacks_go_and_no_id_comes_to_mean_another),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
