#include "analysis/forecast.h"

#include "analysis/sums.h"
#include "trace/catalog.h"

/* A limit takes at least this share of the replayed run. */
#define LIMITING_SHARE 0.35
/* A slice with fewer threads at work than this is serial. */
#define SERIAL_THREADS 1.3

enum {
	SLICES = 512,
	FIRST_SLICE_BITS = 16,
};

struct line_share {
	struct sum sum;
	uint32_t stack;
};

struct schedule {
	unsigned slice_bits; /* a slice is two to this power long */
	struct slice {
		uint64_t work_ns;
		uint32_t stack;
	} slices[SLICES];
};

struct schedule *schedule_create(void)
{
	struct schedule *schedule = g_new0(struct schedule, 1);

	schedule->slice_bits = FIRST_SLICE_BITS;
	return schedule;
}

void schedule_destroy(struct schedule *schedule)
{
	g_free(schedule);
}

static void double_slices(struct schedule *schedule)
{
	struct slice *slices = schedule->slices;

	for (int i = 0; i < SLICES; i++)
		slices[i] =
			i < SLICES / 2
				? (struct slice){ slices[2 * i].work_ns + slices[2 * i + 1].work_ns,
			                          slices[2 * i].stack ?: slices[2 * i + 1].stack }
				: (struct slice){ 0 };
	schedule->slice_bits++;
}

void schedule_add(struct schedule *schedule, uint64_t from, uint64_t to, uint32_t stack)
{
	while (to >> schedule->slice_bits >= SLICES)
		double_slices(schedule);
	for (uint64_t end; from < to; from = end) {
		uint64_t index = from >> schedule->slice_bits;

		end = MIN(to, (index + 1) << schedule->slice_bits);
		schedule->slices[index].work_ns += end - from;
		schedule->slices[index].stack = stack ?: schedule->slices[index].stack;
	}
}

static void find_limit(const struct path *path, const struct line_share *serial, uint64_t serial_ns,
                       struct forecast *forecast)
{
	double least = LIMITING_SHARE * path->length;

	if (path->locked_ns >= least && path->locked_ns >= path->outside_ns) {
		forecast->limit = LIMIT_LOCK;
		forecast->lock = path->lock;
	} else if (path->outside_ns >= least && path->outside_ns >= serial_ns) {
		forecast->limit = LIMIT_OUTSIDE;
	} else if (serial_ns >= least) {
		forecast->limit = LIMIT_SERIAL;
		forecast->stack = serial ? serial->stack : 0;
	}
}

struct forecast schedule_forecast(const struct schedule *schedule, const struct catalog *catalog,
                                  const struct path *path, uint64_t real_ns, double cpus)
{
	g_autoptr(sums_t) serial_lines = sums_create(sizeof(struct line_share));
	uint64_t width = UINT64_C(1) << schedule->slice_bits, serial_ns = 0;
	double stretched = path->length;

	for (uint64_t i = 0; i < SLICES && i * width < path->length; i++) {
		const struct slice *slice = &schedule->slices[i];

		/* The threads of a slice share the CPUs, and all slow down alike. */
		stretched += MAX(slice->work_ns / cpus - width, 0);
		if (slice->work_ns >= SERIAL_THREADS * width)
			continue;
		serial_ns += MIN(slice->work_ns, width);
		if (slice->stack) {
			struct line_share *line =
				sums_at(serial_lines, SUM_KEY(catalog_site(catalog, slice->stack)));
			sum_add(&line->sum, slice->work_ns);
			line->stack = slice->stack;
		}
	}

	struct forecast forecast = { .known = true,
		                     .cpus = cpus,
		                     .speedup = MAX(real_ns / stretched, 1),
		                     .best_speedup = MAX((double)real_ns / path->length, 1) };
	find_limit(path, sums_top(serial_lines), serial_ns, &forecast);
	return forecast;
}
