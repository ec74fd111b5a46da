/* Seeded properties of the trace file and the tracker, on random but legal streams. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <unistd.h>

#include <cmocka.h>

#include "analysis/analysis.h"
#include "trace/writer.h"

enum {
	THREADS = 6,
	STACKS = 5,
	EVENTS = 3000,
	SEEDS = 40,
};

/* The answers, worked out by brute force beside the stream. */
struct sample {
	GArray *events;
	uint64_t held[THREADS + 1], waited[THREADS + 1], handover, end;
};

static void invent(struct sample *sample, GRand *random)
{
	bool waits[THREADS + 1] = { 0 };
	uint32_t holder = 0;

	for (int i = 0; i < EVENTS; i++) {
		uint64_t step = g_rand_int(random) >> g_rand_int_range(random, 4, 32) >> 1;
		uint32_t thread = g_rand_int_range(random, 1, THREADS + 1);
		struct event event = { sample->end += step, 0, thread, 1, EVENT_TAKE };

		sample->held[holder] += step;
		for (int each = 1; each <= THREADS; each++) {
			sample->waited[each] += waits[each] * step;
			sample->handover += (waits[each] && !holder) * step;
		}
		if (!holder) {
			holder = thread;
			waits[thread] = false;
		} else if (thread != holder) {
			event.kind = waits[thread] ? EVENT_RETRY : EVENT_WAIT;
			waits[thread] = true;
		} else if (g_rand_boolean(random)) {
			event.kind = EVENT_HOLD_STACK;
			event.value = g_rand_int_range(random, 0, STACKS + 1);
		} else {
			event.kind = EVENT_DROP;
			holder = 0;
		}
		g_array_append_val(sample->events, event);
	}
}

static struct trace *save_and_open(const struct sample *sample, GRand *random)
{
	struct catalog *catalog = catalog_create();
	g_autofree char *path = NULL;
	FILE *file = fdopen(g_file_open_tmp(NULL, &path, NULL), "w");

	catalog_add(catalog, TABLE_RESOURCE, &(struct resource_entry){ 0 });
	for (uint32_t id = 1; id <= THREADS; id++)
		catalog_add(catalog, TABLE_THREAD, &(struct thread_entry){ .tid = id });
	for (uint32_t id = 1; id <= STACKS; id++)
		catalog_add(catalog, TABLE_STACK,
		            &(struct stack_entry){
				    id - 1, catalog_add(catalog, TABLE_FRAME,
		                                        &(struct frame_entry){ .line = id }) });

	struct writer *writer = writer_create(file, path, catalog);
	struct encoder *encoder = encoder_create(writer_add, writer);
	for (guint i = 0; i < EVENTS; i++) {
		const struct event *event = &g_array_index(sample->events, struct event, i);
		encoder_add(encoder, event, 1);
		if (!g_rand_int_range(random, 0, 200) || i + 1 == EVENTS)
			encoder_flush(encoder, event->time);
	}
	assert_true(writer_finish(writer, NULL));
	encoder_destroy(encoder);
	catalog_destroy(catalog);

	struct trace *trace = trace_open(path, NULL);
	assert_non_null(trace);
	unlink(path);
	return trace;
}

static void check_round_trip(struct trace *trace, const struct sample *sample)
{
	const struct event *events;
	size_t read = 0;

	for (size_t count; (count = trace_read(trace, &events)); read += count) {
		assert_in_range(read + count, 0, EVENTS);
		assert_memory_equal(events, &g_array_index(sample->events, struct event, read),
		                    count * sizeof(*events));
	}
	assert_int_equal(read, EVENTS);
}

/* However the trace is cut into windows, their figures add up to the true ones. */
static void check_windows(struct trace *trace, struct sample *sample, GRand *random)
{
	for (uint64_t from = 0, to; from < sample->end; from = to) {
		to = from + 1 + g_rand_double(random) * sample->end / 2;
		g_autoptr(analysis_t) part =
			analyse_trace(trace, &(struct analysis_options){ .window = { from, to } });
		uint64_t explained = part->handover_ns;

		assert_int_equal(part->faults, 0);
		for (guint i = 0; i < part->blame->len; i++)
			explained += g_array_index(part->blame, struct blame, i).wait_ns;
		assert_int_equal(explained, part->wait_ns);
		sample->handover -= part->handover_ns;
		for (guint id = 1; id < part->threads->len; id++) {
			sample->held[id] -=
				g_array_index(part->threads, struct thread_figures, id).holds.sum;
			sample->waited[id] -=
				g_array_index(part->threads, struct thread_figures, id).waits.sum;
		}
	}
	assert_int_equal(sample->handover, 0);
	for (int id = 1; id <= THREADS; id++)
		assert_int_equal(sample->held[id] | sample->waited[id], 0);
}

static void test_random_streams(void **state)
{
	for (int seed = 0; seed < SEEDS; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		g_autoptr(GArray) events = g_array_new(FALSE, FALSE, sizeof(struct event));
		struct sample sample = { .events = events };

		invent(&sample, random);
		g_autoptr(trace_t) trace = save_and_open(&sample, random);
		check_round_trip(trace, &sample);
		check_windows(trace, &sample, random);
	}
}

static void test_percentiles_are_within_a_bucket(void **state)
{
	for (uint64_t unit = 1; unit < UINT64_C(1) << 32; unit = unit * 3 + 1) {
		struct histogram histogram = { 0 };
		for (uint64_t i = 1; i <= 1000; i++)
			histogram_add(&histogram, i * unit);
		assert_in_range(histogram_percentile(&histogram, 0.5), 484 * unit, 516 * unit);
		assert_in_range(histogram_percentile(&histogram, 0.99), 959 * unit, 1000 * unit);
		assert_int_equal(histogram_percentile(&histogram, 1), 1000 * unit);
		histogram_deinit(&histogram);
	}
}

static void test_a_take_of_a_held_gil_fails_the_self_check(void **state)
{
	const struct event events[] = { { 1, 0, 1, 1, EVENT_TAKE }, { 2, 0, 2, 1, EVENT_TAKE } };
	const struct event miscounted = { 1, take_value(true, -1, 2), 1, 1, EVENT_TAKE };
	const struct event *streams[] = { events, events, &miscounted };
	struct catalog *catalog = catalog_create();

	for (int i = 0; i < 3; i++) {
		g_autoptr(analysis_t) analysis = analysis_create(
			catalog, &(struct analysis_options){ .window = WINDOW_ALL });
		analysis_feed(analysis, streams[i], i == 1 ? 2 : 1);
		analysis_finish(analysis, 3);
		assert_int_equal(
			analysis_is_complete(analysis, &(struct trace_info){ .finished = true }),
			i == 0);
	}
	catalog_destroy(catalog);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_random_streams),
		cmocka_unit_test(test_percentiles_are_within_a_bucket),
		cmocka_unit_test(test_a_take_of_a_held_gil_fails_the_self_check),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
