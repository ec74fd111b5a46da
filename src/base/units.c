#include "base/units.h"

#include <math.h>
#include <time.h>

#include "base/error.h"

uint64_t monotonic_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

uint64_t thread_cpu_ns(void)
{
	struct timespec used;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return used.tv_sec * NS_PER_S + used.tv_nsec;
}

bool parse_duration(const char *text, uint64_t *ns, GError **error)
{
	static const struct {
		const char *name;
		double ns;
	} units[] = {
		{ "", 1e9 },   { "ns", 1 },  { "us", 1e3 }, { "µs", 1e3 },   { "μs", 1e3 },
		{ "ms", 1e6 }, { "s", 1e9 }, { "m", 6e10 }, { "min", 6e10 }, { "h", 3.6e12 }
	};
	g_autofree char *clean = g_strstrip(g_strdup(text));
	char *unit;
	double number = g_ascii_strtod(clean, &unit);

	if (unit != clean && number >= 0) {
		g_strchug(unit);
		for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
			bool fits = !g_ascii_strcasecmp(unit, units[i].name);
			if (fits && number * units[i].ns < (double)INT64_MAX) {
				*ns = llround(number * units[i].ns);
				return true;
			}
		}
	}
	return error_set_code(error, ERROR_USAGE,
	                      "'%s' is not a duration\n"
	                      "Write a number and a unit, such as 500us, 30ms, 2s or 5m.",
	                      text);
}

struct label format_duration(uint64_t ns)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	double number = ns;
	size_t unit = 0;

	for (; number >= 999.5 && unit + 1 < G_N_ELEMENTS(units); unit++)
		number /= 1000;
	int decimals = !unit || number >= 99.95 ? 0 : number >= 9.995 ? 1 : 2;
	struct label label;
	g_snprintf(label.text, sizeof(label.text), "%.*f %s", decimals, number, units[unit]);
	return label;
}

struct label format_count(uint64_t count)
{
	char digits[24];
	int length = g_snprintf(digits, sizeof(digits), "%" G_GUINT64_FORMAT, count);
	struct label label = { 0 };

	for (int from = 0, to = 0; from < length; from++) {
		if (from && (length - from) % 3 == 0)
			label.text[to++] = ',';
		label.text[to++] = digits[from];
	}
	return label;
}

struct label format_share(uint64_t part, uint64_t whole)
{
	double percent = whole ? 100.0 * part / whole : 0;
	struct label label;

	if (percent > 0 && percent < 1)
		return (struct label){ "<1%" };
	if (percent > 99 && part < whole)
		return (struct label){ ">99%" };
	g_snprintf(label.text, sizeof(label.text), "%.0f%%", MIN(percent, 100));
	return label;
}
