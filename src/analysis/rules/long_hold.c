/* long-hold and gc-pause: single holds of a GIL that kept others waiting too long. */
#include "analysis/blame.h"
#include "analysis/rules/gil_holds.h"
#include "analysis/rules/wording.h"
#include "analysis/sums.h"

enum {
	SITES_REPORTED = 3
};

/* Long holds at one site, or collector pauses anywhere. */
struct offence {
	struct sum sum;
	struct hold_account worst;
	uint32_t native, interval_us;
	bool by_interval;
};

struct offences {
	struct sums *long_holds; /* by site */
	struct offence pauses;
};

static void report_offence(struct analysis *analysis, const char *kind,
                           const struct offence *offence, char *text, const char *advice)
{
	const struct span *hold = &offence->worst.hold;
	struct window when = { hold->end - hold->weight, hold->end };

	report_finding(analysis,
	               (struct finding){
			       .kind = kind,
			       .text = text,
			       .advice = g_strdup(advice),
			       .cost_ns = offence->sum.total,
			       .thread = hold->thread,
			       .stack = hold->stack,
			       .start = when.from,
			       .end = when.to,
			       .victim = longest_stall(analysis, hold->resource, when).thread,
		       });
}

static void report_long_hold(struct analysis *analysis, const struct offence *offence)
{
	const struct span *hold = &offence->worst.hold;
	g_autofree char *where = describe_site(analysis, hold->stack);
	g_autofree char *native = catalog_place(analysis->catalog, offence->native);
	GString *text = g_string_new(NULL);
	const char *advice = "One step that cannot be interrupted takes this long, and no switch "
			     "interval or policy shortens it. Do the work in smaller pieces, in "
			     "another process, or with a library that releases the GIL.";

	g_string_printf(text, "%s kept others waiting %s %s, at %s.",
	                catalog_thread_name(analysis->catalog, hold->thread),
	                format_times_for(offence->sum.count).text,
	                format_duration(hold->weight).text, where);
	if (offence->by_interval) {
		g_string_append_printf(text, " The switch interval was %s, so nobody asked sooner.",
		                       format_duration(offence->interval_us * NS_PER_US).text);
		advice = "Set the switch interval back to Python's 5 ms. If your own code does not "
			 "call sys.setswitchinterval(), a library does.";
	} else if (offence->worst.asleep_ns > hold->weight / 2) {
		g_string_append_printf(
			text, " For %s of that it was asleep in a blocking call.",
			format_duration(MIN(offence->worst.asleep_ns, hold->weight)).text);
		advice =
			"Native code blocks without releasing the GIL. Release it around that call "
			"(Py_BEGIN_ALLOW_THREADS, Cython's nogil, ctypes.CDLL for PyDLL), or make "
			"the call in another process.";
	} else if (offence->native) {
		g_string_append_printf(text, " Its native code was mostly %s%s.",
		                       *catalog_frame(analysis->catalog, offence->native)->function
		                               ? ""
		                               : "inside ",
		                       native);
	}
	report_offence(analysis, "long-hold", offence, g_string_free(text, FALSE), advice);
}

static void report_gc_pauses(struct analysis *analysis, const struct offence *pauses)
{
	g_autofree char *where = describe_site(analysis, pauses->worst.hold.stack);

	report_offence(
		analysis, "gc-pause", pauses,
		g_strdup_printf(
			"The garbage collector stopped the other threads %s. The worst "
			"hold took %s, at least %s of it collecting, in %s at %s.",
			format_times(pauses->sum.count).text,
			format_duration(pauses->worst.hold.weight).text,
			format_duration(MIN(pauses->worst.collect_ns, pauses->worst.hold.weight))
				.text,
			catalog_thread_name(analysis->catalog, pauses->worst.hold.thread), where),
		COLLECTOR_ADVICE);
}

static void *create(void)
{
	struct offences *offences = g_new0(struct offences, 1);

	offences->long_holds = sums_create(sizeof(struct offence));
	return offences;
}

static void destroy(void *state)
{
	struct offences *offences = state;

	sums_destroy(offences->long_holds);
	g_free(offences);
}

static void on_account(struct analysis *analysis, void *state, const struct hold_account *account)
{
	struct offences *offences = state;
	const struct span *hold = &account->hold;

	if (!account->again && hold_is_gc_pause(account) &&
	    sum_add(&offences->pauses.sum, hold->weight))
		offences->pauses.worst = *account;
	if (!account->settled || !hold_is_long(analysis, account))
		return;

	struct offence *offence = sums_at(offences->long_holds,
	                                  SUM_KEY(catalog_site(analysis->catalog, hold->stack)));
	if (!sum_add(&offence->sum, hold->weight))
		return;
	offence->worst = *account;
	offence->by_interval = hold_is_by_interval(analysis, account);
	offence->interval_us = GIL_FIGURES(hold->resource)->interval_us;
	offence->native = blame_native_frame(
		analysis, hold->thread, (struct window){ hold->end - hold->weight, hold->end });
}

static int by_worst(gconstpointer left, gconstpointer right)
{
	const struct sum *a = *(struct sum *const *)left, *b = *(struct sum *const *)right;
	return (a->largest < b->largest) - (a->largest > b->largest);
}

static void find_offences(struct analysis *analysis, void *state)
{
	const struct offences *offences = state;
	g_autoptr(GPtrArray) sites = sums_ranked(offences->long_holds);

	g_ptr_array_sort(sites, by_worst);
	for (guint i = 0; i < sites->len && i < SITES_REPORTED; i++)
		report_long_hold(analysis, sites->pdata[i]);
	if (offences->pauses.sum.count)
		report_gc_pauses(analysis, &offences->pauses);
}

const struct rule_family long_hold_rules = {
	.create = create,
	.destroy = destroy,
	.account = on_account,
	.finish = find_offences,
};
