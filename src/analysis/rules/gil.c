/* The rules about the GIL. docs/findings.md gives the reason for each threshold. */
#include "analysis/state.h"
#include "base/units.h"

#define LONG_HOLD (20 * NS_PER_MS)
#define LONG_INTERVAL_HOLD (50 * NS_PER_MS)
#define LONG_UNKNOWN_HOLD (100 * NS_PER_MS)
#define GC_PAUSE (10 * NS_PER_MS)
#define CONVOY_WAIT NS_PER_MS
#define STARVED_WAIT (50 * NS_PER_MS)
#define SATURATED_TIME (100 * NS_PER_MS)

enum {
	CONVOY_WAITS = 10,
	STORM_WAKES = 1000,
	STORM_RATE = 2000, /* a second */
	SITES_REPORTED = 3,
};

struct thread_signs {
	uint64_t convoy_waits, convoy_ns;
	uint64_t held_before_convoy; /* a main thread's imports say nothing of its needs */
	uint64_t starved_waits, starved_ns;
	/* Of the hold in progress, and when each last grew. */
	uint64_t collect_ns, asleep_ns, preempted_ns, noted_at;
};

struct gil_signs {
	uint64_t forced_at, overran_at; /* the end of the latest such hold */
};

/* Long holds at one site, or collector pauses anywhere. */
struct offence {
	uint64_t count, total_ns;
	struct span worst;
	uint64_t asleep_ns, collect_ns;
	uint32_t native, interval_us;
	bool by_interval;
};

struct findings_state {
	GArray *threads, *gils;
	GHashTable *long_holds; /* by site */
	struct offence pauses;
};

#define THREAD_SIGNS(id) id_array_at(analysis->state->findings->threads, struct thread_signs, id)
#define GIL_SIGNS(id) id_array_at(analysis->state->findings->gils, struct gil_signs, id)

void findings_create(struct analysis *analysis)
{
	struct findings_state *state = analysis->state->findings = g_new0(struct findings_state, 1);

	state->threads = id_array_new(struct thread_signs);
	state->gils = id_array_new(struct gil_signs);
	state->long_holds = g_hash_table_new_full(NULL, NULL, NULL, g_free);
}

void findings_destroy(struct analysis *analysis)
{
	struct findings_state *state = analysis->state->findings;

	g_array_unref(state->threads);
	g_array_unref(state->gils);
	g_hash_table_unref(state->long_holds);
	g_free(state);
}

static uint64_t interval_of(struct analysis *analysis, uint32_t gil)
{
	return GIL_FIGURES(gil)->interval_us * NS_PER_US;
}

/* True when this hold is the worst so far. */
static bool add_offence(struct offence *offence, const struct span *hold)
{
	offence->count++;
	offence->total_ns += hold->weight;
	if (hold->weight <= offence->worst.weight)
		return false;
	offence->worst = *hold;
	return true;
}

/* A waiter's timer restarts when the holder changes, so two intervals are ordinary. */
static bool is_by_interval(struct analysis *analysis, const struct span *hold, uint64_t own_ns)
{
	return own_ns < interval_of(analysis, hold->resource) * 5 / 2;
}

static bool is_long(struct analysis *analysis, const struct span *hold, uint64_t own_ns)
{
	bool by_interval = is_by_interval(analysis, hold, own_ns);
	/* With no stack it is mostly an interpreter's exit, which daemon threads wait out. */
	bool unknown =
		!hold->stack &&
		!(catalog_resource(analysis->catalog, hold->resource)->flags & GIL_NO_STACKS);

	return own_ns >= (unknown       ? LONG_UNKNOWN_HOLD
	                  : by_interval ? LONG_INTERVAL_HOLD
	                                : LONG_HOLD);
}

void findings_long_hold(struct analysis *analysis, const struct span *hold, uint64_t excused_ns,
                        uint64_t asleep_ns)
{
	GHashTable *sites = analysis->state->findings->long_holds;
	uint64_t own_ns = hold->weight - MIN(hold->weight, excused_ns);

	if (!is_long(analysis, hold, own_ns))
		return;

	gpointer site = GUINT_TO_POINTER(catalog_site(analysis->catalog, hold->stack));
	struct offence *offence = g_hash_table_lookup(sites, site);
	if (!offence)
		g_hash_table_insert(sites, site, offence = g_new0(struct offence, 1));
	if (add_offence(offence, hold)) {
		offence->asleep_ns = asleep_ns;
		offence->by_interval = is_by_interval(analysis, hold, own_ns);
		offence->interval_us = GIL_FIGURES(hold->resource)->interval_us;
		offence->native =
			blame_native_frame(analysis, hold->thread,
		                           (struct window){ hold->end - hold->weight, hold->end });
	}
}

void findings_hold(struct analysis *analysis, const struct span *hold)
{
	struct thread_signs *thread = THREAD_SIGNS(hold->thread);
	struct offence *pauses = &analysis->state->findings->pauses;

	if (hold->flags & SPAN_REQUESTED)
		GIL_SIGNS(hold->resource)->forced_at = hold->end;
	if (hold->weight < GC_PAUSE)
		return;

	if (thread->noted_at <= hold->start)
		thread->collect_ns = thread->asleep_ns = thread->preempted_ns = 0;
	uint64_t own_ns = hold->weight - MIN(hold->weight, thread->preempted_ns);
	if (thread->collect_ns >= GC_PAUSE && own_ns >= GC_PAUSE) {
		GIL_SIGNS(hold->resource)->overran_at = hold->end;
		if (add_offence(pauses, hold))
			pauses->collect_ns = thread->collect_ns;
	}
	/* The collector is seen only now and then, so it may account for more than was seen. */
	bool overran = own_ns >= LONG_HOLD && thread->collect_ns < hold->weight / 2 &&
	               is_long(analysis, hold, own_ns - MIN(own_ns, thread->collect_ns));
	if (overran)
		GIL_SIGNS(hold->resource)->overran_at = hold->end;
	if (!cpu_hold(analysis, hold, thread->preempted_ns,
	              overran && !(hold->flags & SPAN_FOLLOWED)) &&
	    overran)
		findings_long_hold(analysis, hold, thread->preempted_ns + thread->collect_ns,
		                   thread->asleep_ns);
}

void findings_wait(struct analysis *analysis, const struct span *wait)
{
	uint64_t length = wait->end - wait->start;

	if (length < CONVOY_WAIT)
		return;

	struct thread_signs *thread = THREAD_SIGNS(wait->thread);
	const struct gil_signs *gil = GIL_SIGNS(wait->resource);

	if (wait->flags & SPAN_RETAKEN &&
	    length >= MAX(STARVED_WAIT, 4 * interval_of(analysis, wait->resource))) {
		thread->starved_waits++;
		thread->starved_ns += length;
	} else if (!(wait->flags & SPAN_REQUESTED) && gil->forced_at > wait->start &&
	           gil->overran_at <= wait->start) {
		if (!thread->convoy_waits++)
			thread->held_before_convoy = THREAD_FIGURES(wait->thread)->holds.sum;
		thread->convoy_ns += length;
	}
}

void findings_part_of_hold(struct analysis *analysis, const struct span *span)
{
	/* What earlier holds left behind is cleared by its age. */
	struct thread_signs *thread = THREAD_SIGNS(span->thread);
	uint64_t length = span->end - span->start;
	if (thread->noted_at <= THREAD_FIGURES(span->thread)->last_drop)
		thread->collect_ns = thread->asleep_ns = thread->preempted_ns = 0;
	thread->noted_at = MAX(thread->noted_at, span->end);
	if (span->kind == SPAN_COLLECT)
		thread->collect_ns += length;
	else if (span->flags & SPAN_ASLEEP)
		thread->asleep_ns += length;
	else
		thread->preempted_ns += length;
}

/* "app.py:9 in export (json.dumps(ROWS))" */
static char *describe(const struct analysis *analysis, uint32_t stack)
{
	uint32_t site = catalog_site(analysis->catalog, stack);
	const struct frame_entry *frame = catalog_frame(analysis->catalog, site);
	g_autofree char *place = catalog_place(analysis->catalog, site);

	if (!site)
		return g_steal_pointer(&place);
	return g_strdup_printf("%s in %s%s%s%s", place, frame->function, *frame->source ? " (" : "",
	                       frame->source, *frame->source ? ")" : "");
}

static const char *name_of(const struct analysis *analysis, uint32_t thread)
{
	return catalog_thread_name(analysis->catalog, thread);
}

static struct label times(uint64_t count)
{
	struct label label = { "once" };

	if (count != 1)
		g_snprintf(label.text, sizeof(label.text), "%s times", format_count(count).text);
	return label;
}

/* What comes before the longest one's length. */
static struct label times_for(uint64_t count)
{
	struct label label = times(count);

	g_strlcat(label.text, count == 1 ? ", for" : ", for up to", sizeof(label.text));
	return label;
}

/* Takes over the text and advice. */
static void report(struct analysis *analysis, struct finding finding)
{
	g_array_append_val(analysis->findings, finding);
}

static void report_offence(struct analysis *analysis, const char *kind,
                           const struct offence *offence, char *text, const char *advice)
{
	const struct span *hold = &offence->worst;

	report(analysis,
	       (struct finding){ kind, text, g_strdup(advice), offence->total_ns, hold->thread,
	                         hold->stack, hold->end - hold->weight, hold->end });
}

static void report_long_hold(struct analysis *analysis, const struct offence *offence)
{
	const struct span *hold = &offence->worst;
	g_autofree char *where = describe(analysis, hold->stack);
	g_autofree char *native = catalog_place(analysis->catalog, offence->native);
	GString *text = g_string_new(NULL);
	const char *advice = "One step that cannot be interrupted takes this long, and no switch "
			     "interval or policy shortens it. Do the work in smaller pieces, in "
			     "another process, or with a library that releases the GIL.";

	g_string_printf(text, "%s kept others waiting %s %s, at %s.",
	                name_of(analysis, hold->thread), times_for(offence->count).text,
	                format_duration(hold->weight).text, where);
	if (offence->by_interval) {
		g_string_append_printf(text, " The switch interval was %s, so nobody asked sooner.",
		                       format_duration(offence->interval_us * NS_PER_US).text);
		advice = "Set the switch interval back to Python's 5 ms. If your own code does not "
			 "call sys.setswitchinterval(), a library does.";
	} else if (offence->asleep_ns > hold->weight / 2) {
		g_string_append_printf(text, " For %s of that it was asleep in a blocking call.",
		                       format_duration(MIN(offence->asleep_ns, hold->weight)).text);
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

static int by_worst(gconstpointer left, gconstpointer right)
{
	const struct offence *a = left, *b = right;
	return (a->worst.weight < b->worst.weight) - (a->worst.weight > b->worst.weight);
}

static void find_long_holds(struct analysis *analysis)
{
	g_autoptr(GList) offences = g_list_sort(
		g_hash_table_get_values(analysis->state->findings->long_holds), by_worst);
	int reported = 0;

	for (GList *each = offences; each && reported++ < SITES_REPORTED; each = each->next)
		report_long_hold(analysis, each->data);
}

static void find_gc_pauses(struct analysis *analysis)
{
	const struct offence *pauses = &analysis->state->findings->pauses;
	g_autofree char *where = describe(analysis, pauses->worst.stack);

	if (!pauses->count)
		return;
	report_offence(
		analysis, "gc-pause", pauses,
		g_strdup_printf("The garbage collector stopped the other threads %s. The worst "
	                        "hold took %s, at least %s of it collecting, in %s at %s.",
	                        times(pauses->count).text,
	                        format_duration(pauses->worst.weight).text,
	                        format_duration(MIN(pauses->collect_ns, pauses->worst.weight)).text,
	                        name_of(analysis, pauses->worst.thread), where),
		"A full collection visits every live container. Call gc.freeze() once start-up "
		"has built its data, raise gc.set_threshold(), or keep fewer small objects.");
}

/* The site that caused most waiting by ordinary holds: long ones have their own finding. */
static struct blame busiest_site(struct analysis *analysis, uint32_t gil, uint32_t except_thread)
{
	g_autoptr(GArray) sites = blame_sites(analysis, gil, except_thread);

	for (guint i = 0; i < sites->len; i++) {
		struct blame blame = g_array_index(sites, struct blame, i);
		const struct offence *offence = g_hash_table_lookup(
			analysis->state->findings->long_holds, GUINT_TO_POINTER(blame.site));
		if (!offence || offence->total_ns < blame.wait_ns / 4 || i + 1 == sites->len)
			return blame;
	}
	return (struct blame){ 0 };
}

static char *advise_fair(const struct analysis *analysis, const char *gain, const char *otherwise)
{
	if (json_object_get(catalog_facts(analysis->catalog), "gil_policy"))
		return g_strdup_printf(
			"The fair policy is on already. Give the program more CPU time, or %s.",
			otherwise);
	return g_strdup_printf("Start it with 'treadle run --gil fair', which %s, or %s.", gain,
	                       otherwise);
}

static bool is_in_convoy(struct analysis *analysis, uint32_t id)
{
	const struct thread_figures *thread = THREAD_FIGURES(id);
	const struct thread_signs *signs = THREAD_SIGNS(id);

	return signs->convoy_waits >= CONVOY_WAITS &&
	       signs->convoy_ns >= thread->holds.sum - signs->held_before_convoy &&
	       signs->convoy_ns >= (thread->end - thread->start) / 50;
}

static void find_convoy(struct analysis *analysis)
{
	uint32_t worst = 0, victims = 0;
	uint64_t total = 0;

	for (uint32_t id = 1; id < analysis->threads->len; id++) {
		if (!is_in_convoy(analysis, id))
			continue;
		victims++;
		total += THREAD_SIGNS(id)->convoy_ns;
		if (!worst || THREAD_SIGNS(id)->convoy_ns > THREAD_SIGNS(worst)->convoy_ns)
			worst = id;
	}
	if (!worst)
		return;

	const struct thread_figures *thread = THREAD_FIGURES(worst);
	const struct thread_signs *signs = THREAD_SIGNS(worst);
	struct blame blame = busiest_site(analysis, thread->gil, worst);
	g_autofree char *where = describe(analysis, blame.stack);
	g_autofree char *others =
		victims > 1 ? g_strdup_printf(" So did %u more.", victims - 1) : g_strdup("");
	report(analysis,
	       (struct finding){
		       "convoy",
		       g_strdup_printf(
			       "%s queued behind a busy thread %s after a system call or sleep, "
			       "%s each time and %s of its life.%s It mostly waited for %s at %s.",
			       name_of(analysis, worst), times(signs->convoy_waits).text,
			       format_duration(signs->convoy_ns / signs->convoy_waits).text,
			       format_share(signs->convoy_ns, thread->end - thread->start).text,
			       others, name_of(analysis, blame.thread), where),
		       advise_fair(analysis, "lets brief users of the GIL go first",
	                           "move the busy work to another process"),
		       total, blame.thread, blame.stack, 0, 0 });
}

static void find_starvation(struct analysis *analysis)
{
	const struct stall *stall = blame_worst_starved(analysis);

	if (!stall || !THREAD_SIGNS(stall->thread)->starved_waits)
		return;
	const struct thread_signs *signs = THREAD_SIGNS(stall->thread);
	g_autofree char *where = describe(analysis, stall->culprit_stack);
	report(analysis,
	       (struct finding){
		       "starvation",
		       g_strdup_printf("%s was shut out %s %s, while %s, busy at %s, "
	                               "kept releasing the GIL "
	                               "and taking it straight back. Each release restarts a "
	                               "waiter's timer, so it never gets to ask.",
	                               name_of(analysis, stall->thread),
	                               times_for(signs->starved_waits).text,
	                               format_duration(stall->wait_ns).text,
	                               name_of(analysis, stall->culprit_thread), where),
		       advise_fair(analysis, "lets nobody starve",
	                           "batch those brief calls so that they come less often than the "
	                           "switch interval"),
		       signs->starved_ns, stall->culprit_thread, stall->culprit_stack, stall->start,
		       stall->start + stall->wait_ns });
}

static bool is_storm(struct analysis *analysis, uint32_t id)
{
	const struct gil_figures *gil = GIL_FIGURES(id);
	uint64_t contested = gil->contended_ns + gil->idle_ns;
	uint64_t wakes = gil->moved_takes + gil->retries;

	return wakes >= STORM_WAKES && contested >= (gil->end - gil->start) / 4 &&
	       wakes >= (double)contested * STORM_RATE / NS_PER_S && gil->idle_ns >= contested / 20;
}

static void report_storm(struct analysis *analysis, uint32_t id)
{
	const struct gil_figures *gil = GIL_FIGURES(id);
	struct blame blame = busiest_site(analysis, id, 0);
	g_autofree char *where = describe(analysis, blame.stack);
	uint64_t life = MAX(gil->end - gil->start, 1), wakes = gil->waits.count + gil->retries;
	char *text = g_strdup_printf("Waiters were woken %s times a second, %s of them in vain, "
	                             "after holds of typically %s. The GIL lay idle %s of the time "
	                             "though threads wanted it. Most waiting is charged to %s.",
	                             format_count(MIN((double)wakes * NS_PER_S / life, 1e18)).text,
	                             format_share(gil->retries, wakes).text,
	                             format_duration(histogram_percentile(&gil->holds, 0.5)).text,
	                             format_share(gil->idle_ns, life).text, where);
	char *advice = g_strdup(
		"Batch those small calls, or keep the threads on one CPU with 'treadle run --bind "
		"db --per process'. 'treadle tune' measures whether that wins.");

	report(analysis, (struct finding){ "handover-storm", text, advice, gil->waits.sum,
	                                   blame.thread, blame.stack, 0, 0 });
}

/* How many threads share the contended time, when no single one has most of it. */
static unsigned saturating_threads(struct analysis *analysis, uint32_t id)
{
	const struct gil_figures *gil = GIL_FIGURES(id);
	uint64_t most = 0;
	unsigned count = 0;

	if (gil->contended_ns < MAX(SATURATED_TIME, (gil->end - gil->start) * 2 / 5))
		return 0;
	for (uint32_t thread = 1; thread < analysis->threads->len; thread++) {
		uint64_t ns = THREAD_FIGURES(thread)->gil == id
		                      ? THREAD_FIGURES(thread)->contended_ns
		                      : 0;
		most = MAX(most, ns);
		count += ns > 0;
	}
	return most <= gil->contended_ns * 2 / 3 ? count : 0;
}

static void report_saturation(struct analysis *analysis, uint32_t id)
{
	const struct gil_figures *gil = GIL_FIGURES(id);
	struct blame blame = busiest_site(analysis, id, 0);
	g_autofree char *where = describe(analysis, blame.stack);

	report(analysis,
	       (struct finding){
		       "saturated",
		       g_strdup_printf(
			       "Threads want more Python time than one GIL has: it was held %s of "
			       "the time, with %.1f waiting on average. The busiest line is %s.",
			       format_share(gil->holds.sum, gil->end - gil->start).text,
			       (double)gil->waits.sum / MAX(gil->end - gil->start, 1), where),
		       g_strdup("More threads cannot help. Spread the work over processes, use a "
	                        "free-threaded build, or make that code faster."),
		       gil->contended_ns / 2, blame.thread, blame.stack, 0, 0 });
}

/* Workers of one server share their troubles, so each kind is reported for its worst GIL only. */
static void find_crowding(struct analysis *analysis)
{
	uint32_t stormiest = 0, fullest = 0;

	for (uint32_t id = 1; id < analysis->gils->len; id++) {
		uint32_t *worst = is_storm(analysis, id)             ? &stormiest
		                  : saturating_threads(analysis, id) ? &fullest
		                                                     : NULL;
		if (worst && GIL_FIGURES(id)->waits.sum >= GIL_FIGURES(*worst)->waits.sum)
			*worst = id;
	}
	if (stormiest)
		report_storm(analysis, stormiest);
	if (fullest)
		report_saturation(analysis, fullest);
}

static int by_cost(gconstpointer left, gconstpointer right)
{
	const struct finding *a = left, *b = right;
	return (a->cost_ns < b->cost_ns) - (a->cost_ns > b->cost_ns);
}

void findings_finish(struct analysis *analysis)
{
	/* Every threshold is a time, and a gil-log has none. */
	if (catalog_counts_ticks(analysis->catalog))
		return;
	g_array_set_size(analysis->state->findings->threads, analysis->threads->len + 1);
	find_long_holds(analysis);
	find_gc_pauses(analysis);
	find_convoy(analysis);
	find_starvation(analysis);
	find_crowding(analysis);
	g_array_sort(analysis->findings, by_cost);
}
