#include "analysis/live/live_findings.h"

#include <string.h>

#include "base/units.h"

#define PERIOD (2 * NS_PER_S)
/* A program that is stuck for good must get its finding too. */
#define PERIOD_MAX (10 * NS_PER_S)

struct live_findings {
	const struct catalog *catalog;
	const struct flight *flight;
	const struct span_chooser *chooser;
	struct analysis *analysis;
	uint64_t start;
	GArray *findings; /* of recent_finding, one of each kind */
};

static void finding_clear(void *data)
{
	struct recent_finding *finding = data;
	g_free(finding->text);
	g_free(finding->advice);
}

static GArray *findings_new(void)
{
	GArray *findings = g_array_new(FALSE, FALSE, sizeof(struct recent_finding));
	g_array_set_clear_func(findings, finding_clear);
	return findings;
}

static void append_copy(GArray *findings, struct recent_finding finding)
{
	finding.text = g_strdup(finding.text);
	finding.advice = g_strdup(finding.advice);
	g_array_append_val(findings, finding);
}

static void start_period(struct live_findings *live, uint64_t now)
{
	struct analysis_options options = { .window = { now, UINT64_MAX },
		                            .chosen_marks =
		                                    live->chooser ? live->chooser->chosen : NULL };

	live->start = now;
	live->analysis = analysis_create(live->catalog, &options);
	if (live->chooser)
		state_restate(&live->chooser->state, now, analysis_feed, live->analysis);
	else
		flight_restate(live->flight, analysis_feed, live->analysis);
}

struct live_findings *live_findings_create(const struct catalog *catalog,
                                           const struct flight *flight,
                                           const struct span_chooser *chooser)
{
	struct live_findings *live = g_new0(struct live_findings, 1);

	live->catalog = catalog;
	live->flight = flight;
	live->chooser = chooser;
	live->findings = findings_new();
	start_period(live, 0);
	return live;
}

void live_findings_destroy(struct live_findings *live)
{
	analysis_destroy(live->analysis);
	g_array_unref(live->findings);
	g_free(live);
}

void live_findings_feed(struct live_findings *live, const struct event *events, size_t count)
{
	analysis_feed(live->analysis, events, count);
}

static void remember(struct live_findings *live, const struct finding *finding, uint64_t now)
{
	for (size_t i = 0; i < live->findings->len; i++)
		if (!strcmp(g_array_index(live->findings, struct recent_finding, i).kind,
		            finding->kind))
			g_array_remove_index(live->findings, i);
	append_copy(live->findings,
	            (struct recent_finding){ finding->kind, finding->text, finding->advice,
	                                     finding->cost_ns, now });
}

void live_findings_advance(struct live_findings *live, uint64_t now, bool midst)
{
	if (now - live->start < (midst ? PERIOD_MAX : PERIOD))
		return;
	analysis_finish(live->analysis, now);
	/* Backwards, so that the most serious of a kind is the one that stays. */
	for (size_t i = live->analysis->findings->len; i--;)
		remember(live, &g_array_index(live->analysis->findings, struct finding, i), now);
	analysis_destroy(live->analysis);
	start_period(live, now);
}

uint64_t live_findings_start(const struct live_findings *live)
{
	return live->start;
}

static int costliest_first(const void *left, const void *right)
{
	const struct recent_finding *a = left, *b = right;
	return (a->cost_ns < b->cost_ns) - (a->cost_ns > b->cost_ns);
}

GArray *live_findings_since(const struct live_findings *live, uint64_t since)
{
	GArray *copy = findings_new();

	for (size_t i = 0; i < live->findings->len; i++) {
		struct recent_finding finding =
			g_array_index(live->findings, struct recent_finding, i);
		if (finding.found >= since)
			append_copy(copy, finding);
	}
	g_array_sort(copy, costliest_first);
	return copy;
}
