#include "output/view/flames.h"

#include "analysis/sums.h"

enum {
	/* A box with less than this part of the whole is under a pixel wide. */
	SMALLEST_PART = 1500,
	STACKS_MAX = 20000,
	LINES_MAX = 300,
};

enum measure {
	CAUSED,
	SUFFERED,
	RUNNING,
	MEASURES
};

static const struct {
	const char *name, *title, *whole, *none;
} wording[MEASURES] = {
	{ "caused", "Waiting caused", "All waiting", "No thread waited for another." },
	{ "suffered", "Waiting suffered", "All waiting", "No thread waited, except when idle." },
	{ "running", "Running time", "All running", "No running thread's stack was seen." },
};

struct flames {
	uint32_t stacks;
	uint64_t *amounts[MEASURES]; /* by stack; RUNNING lacks the samples */
	struct sums *samples;        /* by thread and stack */
	bool *sampled;               /* by thread */
};

struct flames *flames_create(const struct catalog *catalog)
{
	struct flames *flames = g_new(struct flames, 1);

	flames->stacks = MAX(catalog_size(catalog, TABLE_STACK), 1);
	for (int measure = 0; measure < MEASURES; measure++)
		flames->amounts[measure] = g_new0(uint64_t, flames->stacks);
	flames->samples = sums_create(sizeof(struct sum));
	flames->sampled = g_new0(bool, catalog_size(catalog, TABLE_THREAD) + 1);
	return flames;
}

void flames_destroy(struct flames *flames)
{
	for (int measure = 0; measure < MEASURES; measure++)
		g_free(flames->amounts[measure]);
	sums_destroy(flames->samples);
	g_free(flames->sampled);
	g_free(flames);
}

void flames_add_spans(struct flames *flames, const struct span *spans, size_t count)
{
	for (const struct span *span = spans; span < spans + count; span++) {
		uint64_t length = span->end - span->start;

		if (span->kind == SPAN_BLAME) {
			flames->amounts[CAUSED][span->stack] += span->weight;
			/* A holder's stack is taken while others wait, so that time is known. */
			if (!flames->sampled[span->thread])
				flames->amounts[RUNNING][span->stack] += length;
		} else if (span->kind == SPAN_SAMPLE) {
			flames->sampled[span->thread] = true;
			sum_add(sums_at(flames->samples, SUM_KEY(span->thread, span->stack)),
			        span->weight);
		} else if (span->flags & (SPAN_IDLE | SPAN_INNER)) {
			continue;
		} else if (span->kind == SPAN_WAIT) {
			flames->amounts[SUFFERED][span->stack] += span->weight;
		} else if (span->kind == SPAN_BLOCKED) {
			flames->amounts[SUFFERED][span->stack] += length;
			if (span->culprit)
				flames->amounts[CAUSED][span->culprit_stack] += length;
		}
	}
}

/* As in the report, samples say how a thread's running time divides. */
static void add_samples(const struct flames *flames, const struct analysis *analysis,
                        uint64_t *amounts)
{
	g_autoptr(GPtrArray) samples = sums_ranked(flames->samples);

	for (guint i = 0; i < samples->len; i++) {
		const struct sum *part = samples->pdata[i];
		amounts[part->key.ids[1]] +=
			sampled_running_ns(THREAD_FIGURES(part->key.ids[0]), part->total);
	}
}

/* [stack, its own amount, that of callees too small to list] for each stack worth a box. */
static json_t *stacks_json(const uint64_t *own, uint32_t count, uint64_t total, struct names *names)
{
	g_autofree uint64_t *whole = g_memdup2(own, count * sizeof(*own));
	uint64_t *small = g_new0(uint64_t, count);
	json_t *list = json_array();

	/* A caller's id is lower, so each sum is complete when its turn comes. */
	for (uint32_t stack = count; stack--;) {
		uint32_t caller = catalog_stack(names->catalog, stack)->caller;
		bool listed = !stack || (whole[stack] > total / SMALLEST_PART &&
		                         json_array_size(list) < STACKS_MAX);

		if (stack)
			whole[caller] += whole[stack];
		if (!listed)
			small[caller] += own[stack] + small[stack];
		else if (own[stack] || small[stack])
			json_array_append_new(
				list, json_pack("[III]", (json_int_t)names_stack(names, stack),
			                        (json_int_t)own[stack], (json_int_t)small[stack]));
	}
	g_free(small);
	return list;
}

/* [site, amount], largest first. */
static json_t *lines_json(const uint64_t *own, uint32_t count, struct names *names)
{
	g_autoptr(sums_t) sites = sums_create(sizeof(struct sum));
	json_t *list = json_array();

	for (uint32_t stack = 1; stack < count; stack++)
		if (own[stack])
			sum_add(sums_at(sites, SUM_KEY(catalog_site(names->catalog, stack))),
			        own[stack]);
	g_autoptr(GPtrArray) ranked = sums_ranked(sites);
	for (guint i = 0; i < MIN(ranked->len, LINES_MAX); i++) {
		const struct sum *site = ranked->pdata[i];
		json_array_append_new(
			list, json_pack("[II]", (json_int_t)names_frame(names, site->key.ids[0]),
		                        (json_int_t)site->total));
	}
	return list;
}

static uint64_t time_running(const struct analysis *analysis)
{
	uint64_t total = 0;

	for (guint id = 1; id < analysis->threads->len; id++)
		total += THREAD_FIGURES(id)->time.ns[STATE_RUNNING];
	return total;
}

json_t *flames_json(const struct flames *flames, const struct analysis *analysis,
                    struct names *names)
{
	json_t *list = json_array();

	for (int measure = 0; measure < MEASURES; measure++) {
		g_autofree uint64_t *own =
			g_memdup2(flames->amounts[measure], flames->stacks * sizeof(uint64_t));
		uint64_t total = 0, rest = 0;

		if (measure == RUNNING)
			add_samples(flames, analysis, own);
		for (uint32_t stack = 0; stack < flames->stacks; stack++)
			total += own[stack];
		if (measure == CAUSED)
			rest = analysis->handover_ns;
		else if (measure == RUNNING && total)
			rest = MAX(time_running(analysis), total) - total;
		json_array_append_new(
			list,
			json_pack("{ss ss ss ss sI s[sI] so so}", "name", wording[measure].name,
		                  "title", wording[measure].title, "whole", wording[measure].whole,
		                  "none", wording[measure].none, NUMBER("total", total + rest),
		                  "rest",
		                  measure == CAUSED ? "Hand-over: nobody held the GIL"
		                                    : "No stack was taken",
		                  (json_int_t)rest, "stacks",
		                  stacks_json(own, flames->stacks, total, names), "lines",
		                  lines_json(own, flames->stacks, names)));
	}
	return list;
}
