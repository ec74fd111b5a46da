#include "capture/probe/clock.h"

#include "base/units.h"
#include "wire/ring.h"

/* The kernel keeps time by the cycle counter only once it has found it steady and in step. */
static bool cycles_are_trusted(void)
{
	g_autofree char *source = NULL;

	return g_file_get_contents(
		       "/sys/devices/system/clocksource/clocksource0/current_clocksource", &source,
		       NULL, NULL) &&
	       g_str_equal(source, "tsc\n");
}

void clock_init(struct clock *clock)
{
	*clock = (struct clock){ .cycles = cycles_are_trusted(), .epoch = monotonic_ns() };
	clock_step(clock);
}

void clock_step(struct clock *clock)
{
	uint64_t narrowest = UINT64_MAX;

	clock->from_units = clock->to_units;
	clock->from = clock->to;
	/* An interrupt between the two readings would skew the pair, so keep the closest. */
	for (int attempt = 0; attempt < 3; attempt++) {
		uint64_t before = ring_clock(clock->cycles), ns = monotonic_ns();
		uint64_t width = ring_clock(clock->cycles) - before;
		if (width < narrowest) {
			narrowest = width;
			clock->to_units = clock->cycles ? before + width / 2 : ns;
			clock->to = ns - clock->epoch;
		}
	}
	/* A suspend can reset the counter. */
	clock->from_units = MIN(clock->from_units, clock->to_units - 1);
	clock->scale = ((__uint128_t)(clock->to - clock->from) << 32) /
	               (clock->to_units - clock->from_units);
}
