#include "trace/wall_clock.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/error.h"
#include "base/units.h"

#define SECOND ((int64_t)NS_PER_S)
#define DAY (86400 * SECOND)
#define SMALLEST_JUMP ((int64_t)NS_PER_MS)
/* Sums of times from a file stay far from overflow below this, which is in the year 2116. */
#define TIME_MAX (INT64_MAX / 2)

enum {
	READINGS_MAX = 256
};

struct reading {
	json_int_t time, unix_ns;
	int utc_offset_s;
};

static json_t *readings(const struct catalog *catalog)
{
	return json_object_get(catalog_facts(catalog), "wall_clock");
}

static bool reading_get(const struct catalog *catalog, size_t index, struct reading *reading)
{
	return !json_unpack(json_array_get(readings(catalog), index), "{sI sI si}", "time_ns",
	                    &reading->time, "unix_ns", &reading->unix_ns, "utc_offset_s",
	                    &reading->utc_offset_s) &&
	       reading->time >= 0 && reading->time < TIME_MAX && reading->unix_ns > 0 &&
	       reading->unix_ns < TIME_MAX && llabs(reading->utc_offset_s) < DAY / SECOND;
}

/* The reading in force at `time`, moved on to that moment. */
static bool reading_at(const struct catalog *catalog, uint64_t time, struct reading *reading)
{
	for (size_t i = json_array_size(readings(catalog)); time < TIME_MAX && i--;) {
		if (!reading_get(catalog, i, reading))
			return false;
		if ((uint64_t)reading->time <= time || !i) {
			reading->unix_ns += (int64_t)time - reading->time;
			return true;
		}
	}
	return false;
}

void wall_clock_set(struct catalog *catalog, uint64_t time, int64_t unix_ns, int utc_offset_s)
{
	if (!readings(catalog))
		json_object_set_new(catalog_facts(catalog), "wall_clock", json_array());
	if (json_array_size(readings(catalog)) == READINGS_MAX)
		json_array_remove(readings(catalog), 0);
	json_array_append_new(readings(catalog),
	                      json_pack("{sI sI si}", "time_ns", (json_int_t)time, "unix_ns",
	                                (json_int_t)unix_ns, "utc_offset_s", utc_offset_s));
}

void wall_clock_follow(struct catalog *catalog, uint64_t epoch)
{
	struct timespec wall;
	struct reading expected;
	struct tm local;
	uint64_t now = monotonic_ns();

	clock_gettime(CLOCK_REALTIME, &wall);
	/* Losing the CPU between the two readings would look like a jump. */
	if (monotonic_ns() - now > SMALLEST_JUMP / 4 || !localtime_r(&wall.tv_sec, &local))
		return;
	int64_t unix_ns = wall.tv_sec * SECOND + wall.tv_nsec;
	if (!reading_at(catalog, now - epoch, &expected) ||
	    llabs(unix_ns - expected.unix_ns) >= SMALLEST_JUMP ||
	    local.tm_gmtoff != expected.utc_offset_s)
		wall_clock_set(catalog, now - epoch, unix_ns, (int)local.tm_gmtoff);
}

int64_t wall_clock_unix_ns(const struct catalog *catalog, uint64_t time)
{
	struct reading reading;

	return reading_at(catalog, time, &reading) ? reading.unix_ns : 0;
}

static GDateTime *date_at(const struct catalog *catalog, uint64_t time)
{
	struct reading reading;

	if (!reading_at(catalog, time, &reading))
		return NULL;
	g_autoptr(GTimeZone) zone = g_time_zone_new_offset(reading.utc_offset_s);
	g_autoptr(GDateTime) origin = g_date_time_new_from_unix_utc(0);
	g_autoptr(GDateTime) utc = g_date_time_add(origin, reading.unix_ns / 1000);
	return g_date_time_to_timezone(utc, zone);
}

char *wall_clock_format(const struct catalog *catalog, uint64_t time, const char *format)
{
	g_autoptr(GDateTime) date = date_at(catalog, time);

	return date ? g_date_time_format(date, format) : NULL;
}

/* The first moment at which the wall clock had reached `unix_ns`. */
static uint64_t time_of(const struct catalog *catalog, int64_t unix_ns)
{
	struct reading reading, next;
	int64_t time = 0;

	for (size_t i = 0; reading_get(catalog, i, &reading); i++) {
		time = MAX(reading.time + (unix_ns - reading.unix_ns), i ? reading.time : 0);
		if (!reading_get(catalog, i + 1, &next) || time < next.time)
			break;
	}
	return time;
}

bool wall_clock_parse(const struct catalog *catalog, const char *text, uint64_t start, uint64_t end,
                      uint64_t *time, GError **error)
{
	g_autoptr(GDateTime) first = date_at(catalog, start);
	if (!first)
		return error_set_code(error, ERROR_USAGE,
		                      "this trace does not know the time of day\n"
		                      "Count from the start of the recording, as in 2.5s.");

	bool dated = !g_regex_match_simple("^\\d\\d?:", text, 0, 0);
	g_autoptr(GString) full = g_string_new(text);
	if (!dated) {
		g_autofree char *day = g_date_time_format(first, text[1] == ':' ? "%FT0" : "%FT");
		g_string_prepend(full, day);
	}
	/* GLib insists on the seconds. */
	g_autoptr(GRegex) minutes = g_regex_new("(?<=[T ]\\d\\d:\\d\\d)(?![:\\d])", 0, 0, NULL);
	g_autofree char *valid = g_utf8_make_valid(full->str, -1);
	g_autofree char *whole = g_regex_replace_literal(minutes, valid, -1, 0, ":00", 0, NULL);
	g_autoptr(GDateTime) date =
		g_date_time_new_from_iso8601(whole, g_date_time_get_timezone(first));
	if (!date || llabs(g_date_time_to_unix(date)) >= TIME_MAX / SECOND)
		return error_set_code(error, ERROR_USAGE,
		                      "'%s' is not a time\n"
		                      "Write one such as 14:52:00, 2027-01-04T14:52:00Z or 2.5s.",
		                      text);

	int64_t unix_ns = g_date_time_to_unix(date) * SECOND +
	                  g_date_time_get_microsecond(date) * (int64_t)NS_PER_US;
	int64_t middle = wall_clock_unix_ns(catalog, start + (end - start) / 2);
	if (!dated && llabs(middle - unix_ns) > DAY / 2)
		unix_ns += middle > unix_ns ? DAY : -DAY;
	*time = time_of(catalog, unix_ns);
	return true;
}
