#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "analysis/summary/zoom.h"

enum {
	SPANS = 50000,
	STALL_NS = 3000000,
};

static struct catalog *catalog;

/* Short waits of thread 1 with one stall among them. Returns the time at which they end. */
static uint64_t make_waits(struct span *spans, guint32 seed)
{
	GRand *random = g_rand_new_with_seed(seed);
	uint64_t time = 0;

	for (int i = 0; i < SPANS; i++) {
		uint64_t start = time + g_rand_int_range(random, 0, i < SPANS / 2 ? 9000 : 900);
		time = start + (i == SPANS / 3 ? STALL_NS : g_rand_int_range(random, 0, 3000));
		spans[i] = (struct span){ .start = start,
			                  .end = time,
			                  .thread = 1,
			                  .resource = 1,
			                  .stack = i,
			                  .kind = SPAN_WAIT };
	}
	g_rand_free(random);
	return time;
}

static const struct lane *waits_of(const struct zoom *zoom)
{
	return zoom_lane(zoom, ROW_THREAD, 1, LANE_GIL);
}

static void a_budget_keeps_totals_order_and_the_stall(void **state)
{
	g_autofree struct span *spans = g_new(struct span, SPANS);

	for (size_t budget = 40; budget < SPANS; budget *= 3) {
		g_autoptr(zoom_t) zoom = zoom_create(catalog, WINDOW_ALL, 0, budget);
		uint64_t left = 0, count = 0, end = 0;
		const struct block *longest = NULL;

		make_waits(spans, budget);
		for (int i = 0; i < SPANS; i++) {
			zoom_add_spans(zoom, &spans[i], 1);
			left += spans[i].end - spans[i].start;
		}
		const struct lane *lane = waits_of(zoom);
		assert_true(zoom->merged);
		assert_in_range(lane->count, 1, budget);
		assert_int_equal(lane->count, zoom->blocks);
		longest = lane->blocks;
		for (const struct block *at = lane->blocks; at < lane->blocks + lane->count; at++) {
			assert_true(at->start >= end);
			assert_true(at->count == 1 || at->end - at->start < 2 * zoom->cell);
			end = at->end;
			left -= at->covered;
			count += at->count;
			longest = at->longest > longest->longest ? at : longest;
		}
		assert_int_equal(left, 0);
		assert_int_equal(count, SPANS);
		assert_int_equal(longest->longest, STALL_NS);
		assert_int_equal(longest->stack, SPANS / 3);
	}
}

static void assert_same_blocks(const struct lane *a, const struct lane *b)
{
	assert_int_equal(a->count, b->count);
	for (uint32_t i = 0; i < a->count; i++)
		assert_memory_equal(&a->blocks[i], &b->blocks[i], offsetof(struct block, culprit));
}

static void coarsening_late_equals_starting_coarse(void **state)
{
	g_autofree struct span *spans = g_new(struct span, SPANS);
	g_autoptr(zoom_t) exact = zoom_create(catalog, WINDOW_ALL, 0, SPANS);
	g_autoptr(zoom_t) coarse = zoom_create(catalog, WINDOW_ALL, 1 << 15, SPANS);
	struct lane extracted = { 0 };

	make_waits(spans, 1);
	zoom_add_spans(exact, spans, SPANS);
	zoom_add_spans(coarse, spans, SPANS);
	assert_false(exact->merged);
	lane_extract(waits_of(exact), WINDOW_ALL, coarse->cell, &extracted);
	while (exact->cell < coarse->cell)
		zoom_coarsen(exact);

	assert_same_blocks(waits_of(exact), waits_of(coarse));
	assert_same_blocks(&extracted, waits_of(coarse));
	lane_deinit(&extracted);
}

static void shares_match_the_spans(void **state)
{
	enum {
		PIXELS = 200
	};
	g_autofree struct span *spans = g_new(struct span, SPANS);
	uint64_t pixel = make_waits(spans, 2) / PIXELS - 100, from = 12345;
	g_autoptr(zoom_t) zoom = zoom_create(catalog, WINDOW_ALL, pixel / 8, SPANS);
	double shares[PIXELS] = { 0 };

	zoom_add_spans(zoom, spans, SPANS);
	lane_shares(waits_of(zoom), (struct window){ from, from + pixel * PIXELS }, PIXELS, shares);
	for (int x = 0; x < PIXELS; x++, from += pixel) {
		double covered = 0;
		for (int i = 0; i < SPANS; i++)
			if (spans[i].end > from && spans[i].start < from + pixel)
				covered +=
					MIN(spans[i].end, from + pixel) - MAX(spans[i].start, from);
		assert_float_equal(shares[x], covered / pixel, 0.03);
	}
}

static void only_the_quietest_ended_threads_lose_their_rows(void **state)
{
	enum {
		THREADS = 40000,
		LIVE = 1,
		BUSY = 2
	};
	g_autoptr(zoom_t) zoom = zoom_create(catalog, WINDOW_ALL, 0, THREADS);

	for (uint32_t id = 1; id <= THREADS; id++) {
		uint64_t length = id == LIVE ? 1 : id == BUSY ? 100 : 10;
		zoom_add_spans(zoom,
		               &(struct span){ .end = length, .thread = id, .kind = SPAN_WAIT }, 1);
		if (id != LIVE)
			zoom_add_events(zoom, &(struct event){ length, 0, id, 0, EVENT_THREAD_END },
			                1);
	}
	assert_in_range(zoom->rows->len, 1, THREADS / 2);
	assert_int_equal(zoom->rows->len + zoom->threads_dropped, THREADS);
	assert_int_equal(zoom->blocks, zoom->rows->len);
	assert_non_null(zoom_find(zoom, ROW_THREAD, LIVE));
	assert_non_null(zoom_find(zoom, ROW_THREAD, BUSY));
}

static void a_thinned_tick_map_keeps_both_ends_of_a_long_call(void **state)
{
	enum {
		POINTS = 500000,
		CALL_AT = 12345
	};
	struct tick_map map = { 0 };
	int ends = 0;

	for (uint64_t i = 0; i < POINTS; i++)
		tick_map_add(&map,
		             (struct tick_point){ i * 100 + (i > CALL_AT ? STALL_NS : 0), i });
	assert_in_range(map.points->len, 2, POINTS / 10);
	assert_int_equal(tick_map_extent(&map).to, POINTS - 1);
	for (guint i = 0; i < map.points->len; i++)
		ends += g_array_index(map.points, struct tick_point, i).tick - CALL_AT < 2;
	assert_int_equal(ends, 2);
	tick_map_deinit(&map);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_budget_keeps_totals_order_and_the_stall),
		cmocka_unit_test(coarsening_late_equals_starting_coarse),
		cmocka_unit_test(shares_match_the_spans),
		cmocka_unit_test(only_the_quietest_ended_threads_lose_their_rows),
		cmocka_unit_test(a_thinned_tick_map_keeps_both_ends_of_a_long_call),
	};
	catalog = catalog_create();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
