/*
 * A family of rules is one file that defines a `struct rule_family`, and one row in table.c. It may
 * watch spans and events go by, and at the end it reads the figures and reports its findings. Each
 * file keeps the functions that detect (find_...) apart from those that word (report_...).
 * docs/findings.md gives the reason for each threshold.
 */
#pragma once

#include "analysis/cpu.h"
#include "analysis/figures.h"
#include "analysis/spans.h"

#define KIND_BIT(kind) (UINT64_C(1) << (kind))

/* Everything but `finish` is optional. `state` is what `create` returned. */
struct rule_family {
	void *(*create)(void);
	void (*destroy)(void *state);

	/*
	 * Spans of these kinds and of any resource, once the figures include them. A GIL has
	 * millions of holds and waits, so a family that takes those should leave out the short
	 * ones.
	 */
	uint64_t span_kinds, shortest_span_ns;
	void (*span)(struct analysis *analysis, void *state, const struct span *span);

	/*
	 * Events of these kinds, but for a GIL's takes and drops, each after every span that ended
	 * before it. Those that are not `inside` the window come before it, and set the scene.
	 */
	uint64_t event_kinds;
	void (*event)(struct analysis *analysis, void *state, const struct event *event,
	              bool inside);

	/* Each turn of a loop and each marked span. */
	void (*work)(struct analysis *analysis, void *state, const struct work *work);

	/* The accounts of a GIL's longer holds. */
	void (*account)(struct analysis *analysis, void *state, const struct hold_account *account);

	/* The figures are final, and `analysis->findings` holds those of the rows above this one.
	 */
	void (*finish)(struct analysis *analysis, void *state);
};

/* Takes over the finding's text and advice. */
static inline void report_finding(struct analysis *analysis, struct finding finding)
{
	g_array_append_val(analysis->findings, finding);
}

#define ANY_SITE UINT32_MAX

/* A finding of this kind and at this site that has been reported already, or NULL. */
static inline const struct finding *find_finding(const struct analysis *analysis, const char *kind,
                                                 uint32_t site)
{
	for (guint i = 0; i < analysis->findings->len; i++) {
		const struct finding *finding =
			&g_array_index(analysis->findings, struct finding, i);
		if (g_str_equal(finding->kind, kind) &&
		    (site == ANY_SITE || catalog_site(analysis->catalog, finding->stack) == site))
			return finding;
	}
	return NULL;
}
