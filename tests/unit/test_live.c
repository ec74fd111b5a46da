/* What `top` and `watch` make of scripted events. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "analysis/live/metrics.h"
#include "analysis/live/top_model.h"

#define MS(ms) (NS_PER_MS * (uint64_t)(ms))
#define AT(ms, who, what, object, amount)                                                          \
	{                                                                                          \
		.time = MS(ms), .value = (amount), .thread = (who), .resource = (object),          \
		.kind = EVENT_##what                                                               \
	}
#define PLAY(...)                                                                                  \
	play((struct event[]){ __VA_ARGS__ },                                                      \
	     sizeof((struct event[]){ __VA_ARGS__ }) / sizeof(struct event))

/* Ids, in the order in which set_up() adds them. */
enum {
	WAITER = 1,
	OWNER
};
enum {
	GIL = 1,
	LOCK,
	QUEUE,
	SOCKET,
	LISTENER
};
enum {
	WANTING = 1,
	WORKING
};

static struct catalog *catalog;
static struct flight *flight;
static struct top_model *top;
static struct top_snapshot *snapshot;
static struct metrics *metrics;
static struct span last_stall;

static void note_stall(void *context, const struct span *wait, bool over)
{
	last_stall = *wait;
}

static void ignore_wait(void *context, const struct span *wait)
{
}

static void play(const struct event *events, size_t count)
{
	flight_add(flight, events, count);
	top_model_feed(top, events, count);
	metrics_feed(metrics, events, count);
}

static void refresh(unsigned ms)
{
	top_snapshot_destroy(snapshot);
	snapshot = top_snapshot_create(top, MS(ms), NULL, NULL);
	metrics_advance(metrics, MS(ms));
}

static const struct top_row *row(uint32_t thread)
{
	return top_snapshot_row(snapshot, thread);
}

static struct thread_time watched(const char *name)
{
	for (size_t i = 0; i < metrics->group_count; i++)
		if (g_str_equal(metrics->groups[i].label, name))
			return metrics->groups[i].time;
	return (struct thread_time){ 0 };
}

static int set_up(void **state)
{
	static const enum resource_kind kinds[] = { RESOURCE_GIL, RESOURCE_LOCK, RESOURCE_QUEUE,
		                                    RESOURCE_SOCKET, RESOURCE_LISTENER };

	catalog = catalog_create();
	catalog_add(catalog, TABLE_PROCESS, &(struct process_entry){ .pid = 7 });
	catalog_add(catalog, TABLE_THREAD, &(struct thread_entry){ 1, 8, .name = "waiter" });
	catalog_add(catalog, TABLE_THREAD, &(struct thread_entry){ 1, 9, .name = "owner" });
	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
		catalog_add(catalog, TABLE_RESOURCE,
		            &(struct resource_entry){ 1, .kind = kinds[i] });
	for (uint32_t line = WANTING; line <= WORKING; line++) {
		catalog_add(catalog, TABLE_FRAME,
		            &(struct frame_entry){ line, FRAME_USER, .file = "app.py" });
		catalog_intern(catalog, TABLE_STACK, &(struct stack_entry){ .frame = line });
	}
	flight = flight_create(catalog, MS(10000));
	top = top_model_create(catalog, flight, NULL, MS(100));
	metrics = metrics_create(catalog, &(struct metrics_options){ MS(50), MS(1000), note_stall,
	                                                             .open_wait = ignore_wait });
	last_stall = (struct span){ 0 };
	PLAY(AT(0, WAITER, THREAD_START, 0, 0), AT(0, OWNER, THREAD_START, 0, 0));
	return 0;
}

static int tear_down(void **state)
{
	g_clear_pointer(&snapshot, top_snapshot_destroy);
	metrics_destroy(metrics);
	top_model_destroy(top);
	flight_destroy(flight);
	catalog_destroy(catalog);
	return 0;
}

static void a_gil_wait_inside_a_lock_wait_does_not_shorten_it(void **state)
{
	PLAY(AT(1, OWNER, TAKE, GIL, 0), AT(10, WAITER, WAIT, LOCK, WANTING),
	     AT(40, WAITER, WAIT, GIL, 0), AT(50, OWNER, DROP, GIL, 0),
	     AT(50, WAITER, TAKE, GIL, 0), AT(51, WAITER, DROP, GIL, 0),
	     AT(100, OWNER, WAKE, LOCK, WORKING), AT(100, WAITER, WOKEN, LOCK, OWNER));
	refresh(1000);

	assert_int_equal(row(WAITER)->time.ns[STATE_LOCK], MS(90));
	assert_int_equal(row(WAITER)->longest_wait_ns, MS(90));
	assert_int_equal(watched("waiter").ns[STATE_LOCK], MS(90));
	assert_int_equal(watched("waiter").ns[STATE_GIL], 0);
	assert_int_equal(watched("waiter").gil_wait_ns, MS(10));
	assert_int_equal(last_stall.end - last_stall.start, MS(90));
	assert_string_equal(metrics->wait_lines.lines[1].label, "app.py:2");
	assert_int_equal(metrics->wait_lines.lines[1].wait_ns[STATE_LOCK], MS(90));
}

static void a_long_wait_counts_while_it_lasts_and_is_one_stall(void **state)
{
	PLAY(AT(0, OWNER, WAIT, QUEUE, WORKING), AT(0, WAITER, WAIT, LOCK, WANTING),
	     AT(20, OWNER, OWNER, LOCK, 0));
	for (unsigned second = 1; second <= 3; second++) {
		refresh(second * 1000);
		assert_int_equal(row(WAITER)->time.ns[STATE_LOCK], MS(1000));
		assert_int_equal(row(WAITER)->owner, OWNER);
		assert_false(row(OWNER)->idle);
		assert_int_equal(metrics->wait_lines.lines[1].wait_ns[STATE_LOCK],
		                 MS(second * 1000));
	}
	PLAY(AT(3500, OWNER, WOKEN, QUEUE, 0), AT(3500, OWNER, WAKE, LOCK, WORKING),
	     AT(3500, WAITER, WOKEN, LOCK, OWNER));
	refresh(4000);
	assert_int_equal(metrics->wait_lines.lines[1].wait_ns[STATE_LOCK], MS(3500));
	assert_int_equal(metrics->stalls[STATE_LOCK], 1);
	assert_int_equal(metrics->stalls[STATE_GIL], 0);
}

static void rest_and_input_are_no_stalls(void **state)
{
	PLAY(AT(0, WAITER, WAIT, QUEUE, WANTING), AT(0, OWNER, WAIT, SOCKET, WORKING));
	refresh(5000);
	assert_true(row(WAITER)->idle);
	assert_int_equal(watched("waiter").idle_ns, MS(5000));
	assert_int_equal(watched("owner").ns[STATE_IO], MS(5000));
	assert_int_equal(metrics->all_stalls, 0);
	assert_int_equal(sums_size(snapshot->blame), 0);
}

static void workers_that_take_turns_to_accept_are_no_stalls(void **state)
{
	PLAY(AT(0, OWNER, WAIT, LISTENER, WORKING), AT(1, WAITER, WAIT, LOCK, WANTING));
	refresh(250);
	PLAY(AT(300, OWNER, OWNER, LOCK, 0));
	refresh(5000);
	assert_true(row(WAITER)->idle && row(OWNER)->idle);
	assert_int_equal(metrics->all_stalls, 0);
}

static void a_long_wait_for_a_cpu_is_a_stall(void **state)
{
	PLAY(AT(0, WAITER, RUN, 0, 1), AT(10, WAITER, PREEMPT, 0, 0), AT(90, WAITER, RUN, 0, 1));
	refresh(100);
	assert_int_equal(metrics->stalls[STATE_RUNNABLE], 1);
	assert_int_equal(watched("waiter").ns[STATE_RUNNABLE], MS(80));
	assert_int_equal(watched("waiter").ns[STATE_RUNNING], MS(20));
}

static void counters_that_come_once_a_second_fill_every_step(void **state)
{
	for (unsigned ms = 250; ms <= 10000; ms += 250) {
		if (ms % 1000 == 0)
			PLAY(AT(ms, WAITER, CPU_TIME, 0, MS(1000)));
		else
			PLAY(AT(ms, OWNER, CPU_TIME, 0, 0));
		refresh(ms);
	}
	/* Only the time before the first reading stays unexplained. */
	assert_int_equal(watched("waiter").ns[STATE_RUNNING], MS(9250));
	assert_int_equal(watched("waiter").ns[STATE_UNKNOWN], MS(750));
}

static void an_ended_thread_is_shown_once_more(void **state)
{
	PLAY(AT(0, WAITER, WAIT, SOCKET, WANTING), AT(300, WAITER, THREAD_END, 0, 0));
	refresh(1000);
	assert_true(row(WAITER)->ended);
	refresh(2000);
	assert_null(row(WAITER));
	assert_int_equal(watched("waiter").ns[STATE_IO], MS(300));
	assert_int_equal(watched("waiter").ns[STATE_UNKNOWN], 0);
}

static uint32_t span_name(const char *name)
{
	return catalog_add(catalog, TABLE_RESOURCE,
	                   &(struct resource_entry){ .kind = RESOURCE_MARK, .name = name });
}

/* A second with a long wait for a lock and one for a CPU, in a turn that made something late. */
static void add_request(struct span_chooser *chooser, unsigned second, const char *begins_as,
                        const char *ends_as)
{
	uint32_t loop = catalog_intern(
		catalog, TABLE_RESOURCE,
		&(struct resource_entry){ 1, .kind = RESOURCE_LOOP, .type = "asyncio" });
	uint64_t value = mark_value(second + 1, 0, false), at = second * UINT64_C(1000);
	const struct event events[] = {
		AT(at, WAITER, RUN, 0, 0),
		AT(at + 1, WAITER, TAKE, loop, 0),
		AT(at + 2, WAITER, MARK_BEGIN, span_name(begins_as), value),
		AT(at + 10, WAITER, WAIT, LOCK, WANTING),
		AT(at + 100, OWNER, WAKE, LOCK, WORKING),
		AT(at + 100, WAITER, WOKEN, LOCK, OWNER),
		AT(at + 200, WAITER, PREEMPT, 0, 0),
		AT(at + 300, WAITER, RUN, 0, 0),
	}, end[] = {
		AT(at + 900, WAITER, MARK_END, span_name(ends_as), value),
		AT(at + 901, WAITER, LATE, loop, MS(at + 10)),
		AT(at + 901, WAITER, DROP, loop, 0),
	};

	span_chooser_add(chooser, events, G_N_ELEMENTS(events));
	span_chooser_release(chooser, MS(at + 500), false, metrics_feed, metrics);
	metrics_advance(metrics, chooser->now);
	span_chooser_add(chooser, end, G_N_ELEMENTS(end));
	span_chooser_release(chooser, MS(at + 999), false, metrics_feed, metrics);
	metrics_advance(metrics, chooser->now);
}

static void only_chosen_spans_have_stalls(void **state)
{
	struct span_chooser *chooser = span_chooser_create(catalog, "GET /a", MS(1000));
	struct metrics_options options = metrics->options;

	options.chosen_marks = chooser->chosen;
	metrics_destroy(metrics);
	metrics = metrics_create(catalog, &options);
	add_request(chooser, 0, "GET /b", "GET /b");
	assert_int_equal(metrics->all_stalls, 0);
	add_request(chooser, 1, "GET /a", "GET /a");
	assert_int_equal(metrics->all_stalls, 3);
	assert_int_equal(chooser->now, MS(1999));

	add_request(chooser, 2, "GET (unfinished)", "GET /b");
	add_request(chooser, 3, "GET (unfinished)", "GET /a");
	assert_int_equal(metrics->all_stalls, 3);
	assert_int_equal(chooser->now, MS(2999));
	span_chooser_release(chooser, MS(4000), true, metrics_feed, metrics);
	metrics_advance(metrics, chooser->now);
	assert_int_equal(metrics->stalls[STATE_LOCK], 2);
	assert_int_equal(metrics->stalls[STATE_RUNNABLE], 2);
	assert_int_equal(metrics->loop_stalls, 2);
	assert_int_equal(g_hash_table_size(chooser->chosen), 0);
	span_chooser_destroy(chooser);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_gil_wait_inside_a_lock_wait_does_not_shorten_it),
		TEST(a_long_wait_counts_while_it_lasts_and_is_one_stall),
		TEST(rest_and_input_are_no_stalls),
		TEST(workers_that_take_turns_to_accept_are_no_stalls),
		TEST(a_long_wait_for_a_cpu_is_a_stall),
		TEST(counters_that_come_once_a_second_fill_every_step),
		TEST(an_ended_thread_is_shown_once_more),
		TEST(only_chosen_spans_have_stalls),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
