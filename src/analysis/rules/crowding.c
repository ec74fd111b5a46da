/*
 * handover-storm and saturated: more threads want a GIL than it can serve. Both are judged over
 * the stretches in which threads waited for it, so that a quiet start or end hides neither.
 */
#include "analysis/rules/gil_holds.h"
#include "analysis/rules/wording.h"
#include "analysis/sums.h"

/* A stretch ends after this long with nobody waiting, or when it has grown this long. */
#define CALM (250 * NS_PER_MS)
#define STRETCH_MAX NS_PER_S
/* Shorter contention says nothing. */
#define STRETCH_MIN (100 * NS_PER_MS)
/* This much crowding is worth a finding however long the program lives. */
#define CROWDED_TIME (300 * NS_PER_MS)
/* A smaller gain is within the forecast's own error. */
#define WORTHWHILE_SPEEDUP 1.2

enum {
	STORM_WAKES = 1000,
	STORM_RATE = 2000, /* a second */
};

/* Over one or more stretches. */
struct contention {
	uint64_t length;
	uint64_t held_ns; /* while somebody waited */
	uint64_t wait_ns;
};

struct crowding {
	struct sum sum;     /* by GIL */
	struct window when; /* of the open stretch */
	struct contention open, crowded, saturated;
	struct sums *holders; /* of the open stretch, by thread */
	struct sum *last_holder;
};

struct crowdings {
	struct sums *gils;
	struct crowding *last; /* most spans are of the same GIL as the one before */
};

static void report_crowding(struct analysis *analysis, uint32_t gil, struct blame site,
                            struct finding finding)
{
	struct stall stall = longest_stall(analysis, gil, WINDOW_ALL);

	finding.thread = site.thread;
	finding.stack = site.stack;
	finding.start = stall.start;
	finding.end = stall.start + stall.wait_ns;
	finding.victim = stall.thread;
	report_finding(analysis, finding);
}

static const char *storm_advice(struct analysis *analysis, const struct gil_figures *gil)
{
	json_t *binding = json_object_get(catalog_facts(analysis->catalog), "binding");

	if (gil->interval_us < 1000 && gil->requests >= gil->waits.count / 2)
		return "The short switch interval forces most of these hand-overs. Set it back to "
		       "Python's 5 ms; 'treadle run --gil fair' gives brief users of the GIL a "
		       "quick turn without it.";
	if (gil->moved_takes < gil->waits.count / 10)
		return "Batch those small calls, or use fewer threads. The threads keep to one CPU "
		       "already, so binding them gains nothing.";
	if (!g_strcmp0(json_string_value(json_object_get(binding, "per")), "thread"))
		return "Batch those small calls, or add '--per process' to the binding, which now "
		       "puts threads that share the GIL on different CPUs. 'treadle tune' measures "
		       "whether that wins.";
	return "Batch those small calls, or keep the threads on one CPU with 'treadle run --bind "
	       "db --per process'. 'treadle tune' measures whether that wins.";
}

static void report_storm(struct analysis *analysis, const struct crowding *crowding)
{
	uint32_t id = crowding->sum.key.ids[0];
	const struct gil_figures *gil = GIL_FIGURES(id);
	struct blame site = busiest_site(analysis, id);
	g_autofree char *where = describe_site(analysis, site.stack);
	uint64_t contested = gil->contended_ns + gil->idle_ns,
		 wakes = gil->waits.count + gil->retries;

	report_crowding(
		analysis, id, site,
		(struct finding){
			.kind = "handover-storm",
			.text = g_strdup_printf(
				"Over the %s in which threads waited for the GIL, they were woken "
				"%s times a second, %s of them in vain, "
				"after holds of typically %s. The GIL lay idle for %s of that "
				"time. Most waiting is charged to %s.",
				format_duration(contested).text,
				format_count(MIN((double)wakes * NS_PER_S / contested, 1e18)).text,
				format_share(gil->retries, wakes).text,
				format_duration(histogram_percentile(&gil->holds, 0.5)).text,
				format_share(gil->idle_ns, contested).text, where),
			.advice = g_strdup(storm_advice(analysis, gil)),
			.cost_ns = gil->waits.sum,
		});
}

static const char *saturation_advice(struct analysis *analysis, uint32_t gil)
{
	const struct forecast *forecast = &GIL_FIGURES(gil)->forecast;

	if (forecast->known && forecast->best_speedup < WORTHWHILE_SPEEDUP)
		return "Neither more processes nor a free-threaded build would end this run much "
		       "sooner. Make that code faster, or work on what the forecast names as the "
		       "limit.";
	if (forecast->known && forecast->speedup < WORTHWHILE_SPEEDUP)
		return "It has too few CPUs for more processes or a free-threaded build to help. "
		       "Give it more CPUs as well, or make that code faster.";
	if (catalog_resource(analysis->catalog, gil)->flags & GIL_FREE_THREADED)
		return "This is a free-threaded build that runs with its GIL on. Turn it off with "
		       "PYTHON_GIL=0 if the program's extensions are safe without it, or spread "
		       "the work over processes.";
	return "More threads cannot help. Spread the work over processes, use a free-threaded "
	       "build, or make that code faster.";
}

static void report_saturation(struct analysis *analysis, const struct crowding *crowding)
{
	uint32_t id = crowding->sum.key.ids[0];
	const struct contention *saturated = &crowding->saturated;
	struct blame site = busiest_site(analysis, id);
	g_autofree char *where = describe_site(analysis, site.stack);
	const struct forecast *forecast = &GIL_FIGURES(id)->forecast;
	g_autofree char *outlook = forecast->known ? describe_forecast(analysis, forecast) : NULL;

	report_crowding(analysis, id, site,
	                (struct finding){
				.kind = "saturated",
				.text = g_strdup_printf(
					"For %s, threads wanted more Python time than one GIL has: "
					"somebody waited for its holder %s of "
					"that time, with %.1f waiting on average. The busiest line "
					"is %s.%s%s",
					format_duration(saturated->length).text,
					format_share(saturated->held_ns, saturated->length).text,
					(double)saturated->wait_ns / saturated->length, where,
					outlook ? " " : "", outlook ?: ""),
				.advice = g_strdup(saturation_advice(analysis, id)),
				.cost_ns = saturated->held_ns / 2,
			});
}

static void *create(void)
{
	struct crowdings *all = g_new0(struct crowdings, 1);

	all->gils = sums_create(sizeof(struct crowding));
	return all;
}

static void destroy(void *state)
{
	struct crowdings *all = state;
	g_autoptr(GPtrArray) gils = sums_ranked(all->gils);

	for (guint i = 0; i < gils->len; i++)
		sums_destroy(((struct crowding *)gils->pdata[i])->holders);
	sums_destroy(all->gils);
	g_free(all);
}

static void add_contention(struct contention *total, struct contention more)
{
	total->length += more.length;
	total->held_ns += more.held_ns;
	total->wait_ns += more.wait_ns;
}

static void end_stretch(struct crowding *crowding)
{
	struct contention open = crowding->open;
	const struct sum *chief = sums_top(crowding->holders);

	open.length = MAX(crowding->when.to - crowding->when.from, open.held_ns);
	if (open.held_ns >= MAX(STRETCH_MIN / 4, open.length / 8))
		add_contention(&crowding->crowded, open);
	/* One busy thread beside idle ones is a convoy. */
	if (open.held_ns >= MAX(STRETCH_MIN, open.length * 2 / 5) &&
	    chief->total <= open.held_ns * 2 / 3)
		add_contention(&crowding->saturated, open);
	crowding->open = (struct contention){ 0 };
	crowding->last_holder = NULL;
	sums_clear(crowding->holders);
}

static void on_blame(struct analysis *analysis, void *state, const struct span *span)
{
	struct crowdings *all = state;

	if (!all->last || all->last->sum.key.ids[0] != span->resource) {
		all->last = sums_at(all->gils, SUM_KEY(span->resource));
		all->last->holders = all->last->holders ?: sums_create(sizeof(struct sum));
	}

	struct crowding *crowding = all->last;
	if (span->start > crowding->when.to + CALM ||
	    span->start > crowding->when.from + STRETCH_MAX)
		end_stretch(crowding);
	if (!crowding->last_holder)
		crowding->when = (struct window){ span->start, span->end };
	if (!crowding->last_holder || crowding->last_holder->key.ids[0] != span->thread)
		crowding->last_holder = sums_at(crowding->holders, SUM_KEY(span->thread));
	crowding->when.to = MAX(crowding->when.to, span->end);
	crowding->open.held_ns += span->end - span->start;
	crowding->open.wait_ns += span->weight;
	sum_add(crowding->last_holder, span->end - span->start);
	sum_add(&crowding->sum, span->weight);
}

static bool is_storm(const struct gil_figures *gil, const struct crowding *crowding)
{
	uint64_t contested = gil->contended_ns + gil->idle_ns;
	uint64_t wakes = gil->moved_takes + gil->retries;
	bool lasts = contested >= (gil->end - gil->start) / 4 ||
	             (crowding->crowded.length >= CROWDED_TIME &&
	              contested >= crowding->crowded.length / 4);

	return lasts && contested && wakes >= STORM_WAKES &&
	       wakes >= (double)contested * STORM_RATE / NS_PER_S && gil->idle_ns >= contested / 20;
}

static bool is_saturated(const struct gil_figures *gil, const struct crowding *crowding)
{
	return crowding->saturated.length &&
	       crowding->saturated.held_ns >= MIN(CROWDED_TIME, (gil->end - gil->start) * 2 / 5);
}

/* Workers of one server share their troubles, so each kind is reported for its worst GIL only. */
static void find_crowding(struct analysis *analysis, void *state)
{
	const struct crowdings *all = state;
	g_autoptr(GPtrArray) gils = sums_ranked(all->gils);
	const struct crowding *stormiest = NULL, *fullest = NULL;

	for (guint i = 0; i < gils->len; i++) {
		struct crowding *crowding = gils->pdata[i];
		const struct gil_figures *gil = GIL_FIGURES(crowding->sum.key.ids[0]);

		end_stretch(crowding);
		if (is_storm(gil, crowding))
			stormiest = stormiest ?: crowding;
		else if (is_saturated(gil, crowding))
			fullest = fullest ?: crowding;
	}
	if (stormiest)
		report_storm(analysis, stormiest);
	if (fullest && !find_finding(analysis, "gil-enabled", ANY_SITE))
		report_saturation(analysis, fullest);
}

const struct rule_family crowding_rules = {
	.create = create,
	.destroy = destroy,
	.span_kinds = KIND_BIT(SPAN_BLAME),
	.span = on_blame,
	.finish = find_crowding,
};
