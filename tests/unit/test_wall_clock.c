#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/units.h"
#include "trace/wall_clock.h"

#define NEW_YEAR (INT64_C(1798761600) * 1000000000) /* 2027-01-01T00:00:00Z */

static uint64_t second_of(const struct catalog *catalog, const char *text)
{
	uint64_t time = 0;

	assert_true(wall_clock_parse(catalog, text, 0, 100 * NS_PER_S, &time, NULL));
	return time / NS_PER_S;
}

static void a_time_of_day_may_lie_past_midnight(void **state)
{
	struct catalog *catalog = catalog_create();

	wall_clock_set(catalog, 0, NEW_YEAR - 3630 * (int64_t)NS_PER_S, 3600);
	assert_int_equal(second_of(catalog, "23:59:40"), 10);
	assert_int_equal(second_of(catalog, "0:00:10"), 40);
	assert_int_equal(second_of(catalog, "2026-12-31T23:01Z"), 90);
	assert_int_equal(second_of(catalog, "23:00"), 0);
	catalog_destroy(catalog);
}

static void a_suspend_moves_only_what_follows_it(void **state)
{
	struct catalog *catalog = catalog_create();

	wall_clock_set(catalog, 0, NEW_YEAR, 0);
	wall_clock_set(catalog, 20 * NS_PER_S, NEW_YEAR + 600 * (int64_t)NS_PER_S, 0);
	assert_int_equal(second_of(catalog, "00:00:15"), 15);
	assert_int_equal(second_of(catalog, "00:05:00"), 20);
	assert_int_equal(second_of(catalog, "00:10:05"), 25);
	g_autofree char *text = wall_clock_format(catalog, 25 * NS_PER_S, WALL_CLOCK_ISO);
	assert_string_equal(text, "2027-01-01T00:10:05.000000+00:00");
	catalog_destroy(catalog);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_time_of_day_may_lie_past_midnight),
		cmocka_unit_test(a_suspend_moves_only_what_follows_it),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
