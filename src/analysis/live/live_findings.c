#include "analysis/live/live_findings.h"

#include <string.h>

#include "base/units.h"

#define PERIOD (2 * NS_PER_S)
/* A program that is stuck for good must get its finding too. */
#define PERIOD_MAX (10 * NS_PER_S)

struct rolling {
	const struct catalog *catalog;
	const struct flight *flight;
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

static void start_period(struct rolling *rolling, uint64_t now)
{
	struct analysis_options options = { .window = { now, UINT64_MAX } };

	rolling->start = now;
	rolling->analysis = analysis_create(rolling->catalog, &options);
	flight_restate(rolling->flight, analysis_feed, rolling->analysis);
}

struct rolling *rolling_create(const struct catalog *catalog, const struct flight *flight)
{
	struct rolling *rolling = g_new0(struct rolling, 1);

	rolling->catalog = catalog;
	rolling->flight = flight;
	rolling->findings = findings_new();
	start_period(rolling, 0);
	return rolling;
}

void rolling_destroy(struct rolling *rolling)
{
	analysis_destroy(rolling->analysis);
	g_array_unref(rolling->findings);
	g_free(rolling);
}

void rolling_feed(struct rolling *rolling, const struct event *events, size_t count)
{
	analysis_feed(rolling->analysis, events, count);
}

static void remember(struct rolling *rolling, const struct finding *finding, uint64_t now)
{
	for (size_t i = 0; i < rolling->findings->len; i++)
		if (!strcmp(g_array_index(rolling->findings, struct recent_finding, i).kind,
		            finding->kind))
			g_array_remove_index(rolling->findings, i);
	append_copy(rolling->findings,
	            (struct recent_finding){ finding->kind, finding->text, finding->advice,
	                                     finding->cost_ns, now });
}

void rolling_advance(struct rolling *rolling, uint64_t now, bool midst)
{
	if (now - rolling->start < (midst ? PERIOD_MAX : PERIOD))
		return;
	analysis_finish(rolling->analysis, now);
	/* Backwards, so that the most serious of a kind is the one that stays. */
	for (size_t i = rolling->analysis->findings->len; i--;)
		remember(rolling, &g_array_index(rolling->analysis->findings, struct finding, i),
		         now);
	analysis_destroy(rolling->analysis);
	start_period(rolling, now);
}

uint64_t rolling_start(const struct rolling *rolling)
{
	return rolling->start;
}

static int costliest_first(const void *left, const void *right)
{
	const struct recent_finding *a = left, *b = right;
	return (a->cost_ns < b->cost_ns) - (a->cost_ns > b->cost_ns);
}

GArray *rolling_findings(const struct rolling *rolling, uint64_t since)
{
	GArray *copy = findings_new();

	for (size_t i = 0; i < rolling->findings->len; i++) {
		struct recent_finding finding =
			g_array_index(rolling->findings, struct recent_finding, i);
		if (finding.found >= since)
			append_copy(copy, finding);
	}
	g_array_sort(copy, costliest_first);
	return copy;
}
