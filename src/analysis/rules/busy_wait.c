/* busy-wait: a runtime's threads burn CPU time while they wait for work or for each other. */
#include "analysis/rules/cpu_groups.h"
#include "analysis/rules/wording.h"

/* Each thread of a pool may spin for a moment as it starts, so one has to spin for longer. */
#define SPINNING (150 * NS_PER_MS)

static const struct runtime {
	const char *type; /* of its RESOURCE_SPIN */
	const char *where, *advice;
} runtimes[] = {
	{ "OpenMP", "in OpenMP, at barriers and between parallel regions",
	  "Set OMP_WAIT_POLICY=passive, so that waiting threads sleep. If the regions are tiny or "
	  "several programs share these CPUs, OMP_NUM_THREADS=1 does better still." },
	{ "OpenBLAS", "in OpenBLAS, waiting for the next call or for each other",
	  "Set OPENBLAS_NUM_THREADS=1 if the matrices are small or several workers share these "
	  "CPUs. Otherwise OPENBLAS_THREAD_TIMEOUT=4 makes idle threads sleep at once." },
	{ "BEAM", "in Erlang's schedulers, waiting for work",
	  "Start erl with '+sbwt none +sbwtdcpu none +sbwtdio none', so that idle schedulers sleep "
	  "at once. A wake-up then takes a little longer." },
	{ "", "in a loop that yields the CPU and tries again",
	  "Wait with a call that sleeps, such as on a condition variable or a semaphore, after a "
	  "few tries at most." },
};

/* The spinning of one runtime, in every process. */
struct spinning {
	uint64_t ns;
	uint64_t cpu_ns, runqueue_ns; /* of those processes */
	unsigned threads;
	struct span longest; /* of the thread that spun most */
	uint64_t most_ns;
};

/* By thread and runtime. */
struct spinner {
	struct sum sum;
	struct span longest;
	uint64_t cpu_ns; /* where the trace gives the spinning as CPU time */
};

/* The share of its CPU time that a thread spent spinning. */
static double spin_share(const struct thread_figures *thread, const struct spinner *spinner)
{
	if (spinner && spinner->cpu_ns)
		return MIN((double)spinner->cpu_ns / MAX(thread->cpu_ns, 1), 1);

	/* A thread spins on while it is pre-empted, and that takes no CPU time. */
	uint64_t wanted_ns = MAX(thread->cpu_ns + thread->runqueue_ns, 1);
	return spinner ? MIN((double)spinner->sum.total / wanted_ns, 1) : 0;
}

static void describe_imbalance(struct analysis *analysis, uint32_t worker, GString *text,
                               struct finding *finding)
{
	for (guint i = analysis->running->len; i--;) {
		const struct line_row *row = analysis->running->pdata[i];
		finding->stack = row->thread == worker ? row->stack : finding->stack;
	}

	g_autofree char *where = describe_site(analysis, finding->stack);
	g_string_append_printf(text,
	                       " They waited for thread %u (%s), which hardly spun: the work is "
	                       "unbalanced, and it did most, at %s.",
	                       catalog_thread(analysis->catalog, worker)->tid,
	                       catalog_thread_name(analysis->catalog, worker), where);
	finding->thread = worker;
	finding->advice = g_strdup("Share that work evenly, with schedule(dynamic) on a loop or by "
	                           "making a serial part parallel. OMP_WAIT_POLICY=passive frees "
	                           "the CPUs meanwhile, but the program ends no sooner.");
}

static void report_busy_wait(struct analysis *analysis, const struct runtime *runtime,
                             const struct spinning *spinning, uint32_t worker)
{
	const struct span *longest = &spinning->longest;
	GString *text = g_string_new(NULL);
	struct finding finding = {
		.kind = "busy-wait",
		.cost_ns = spinning->ns,
		.thread = longest->thread,
		.stack = longest->stack,
		.start = longest->start,
		.end = longest->end,
		.victim = longest->thread,
	};

	g_string_printf(
		text,
		"By samples, %u thread%s spent about %s of CPU time spinning %s. That is %s of all "
		"the CPU time of %s.",
		spinning->threads, spinning->threads > 1 ? "s" : "",
		format_duration(spinning->ns).text, runtime->where,
		format_share(spinning->ns, spinning->cpu_ns).text,
		catalog_process(analysis->catalog, process_of(analysis, longest->thread))->name);
	if (worker)
		describe_imbalance(analysis, worker, text, &finding);
	else if (spinning->runqueue_ns >= spinning->cpu_ns / 2)
		g_string_append_printf(text, " Meanwhile its threads waited %s for a CPU.",
		                       format_duration(spinning->runqueue_ns).text);
	finding.advice = finding.advice ?: g_strdup(runtime->advice);
	finding.text = g_string_free(text, FALSE);
	report_finding(analysis, finding);
}

static void *create(void)
{
	return sums_create(sizeof(struct spinner));
}

static void destroy(void *state)
{
	sums_destroy(state);
}

/* NULL for a resource that is no runtime's. */
static struct spinner *spinner_of(struct analysis *analysis, struct sums *spinners, uint32_t thread,
                                  uint32_t id)
{
	const struct resource_entry *resource = catalog_resource(analysis->catalog, id);

	if (resource->kind != RESOURCE_SPIN)
		return NULL;

	/* Whatever yields in Erlang's virtual machine is one of its schedulers. */
	const char *type =
		g_str_equal(catalog_process(analysis->catalog, resource->process)->name, "beam.smp")
			? "BEAM"
			: resource->type;
	uint32_t runtime = 0;
	while (*runtimes[runtime].type && !g_str_equal(runtimes[runtime].type, type))
		runtime++;

	struct spinner *spinner = sums_at(spinners, SUM_KEY(thread, runtime));
	spinner->longest.thread = thread;
	return spinner;
}

static void on_blocked(struct analysis *analysis, void *state, const struct span *span)
{
	struct spinner *spinner = spinner_of(analysis, state, span->thread, span->resource);

	if (spinner && sum_add(&spinner->sum, span->end - span->start))
		spinner->longest = *span;
}

static void on_spin_time(struct analysis *analysis, void *state, const struct event *event,
                         bool inside)
{
	struct spinner *spinner =
		inside ? spinner_of(analysis, state, event->thread, event->resource) : NULL;

	if (spinner)
		spinner->cpu_ns += event->value;
}

static struct spinning sum_spinning(struct analysis *analysis, const struct sums *spinners,
                                    uint32_t runtime)
{
	g_autoptr(sums_t) processes = sums_create(sizeof(struct sum));
	struct spinning spinning = { 0 };

	for (uint32_t id = 1; id < analysis->threads->len; id++) {
		const struct spinner *spinner = sums_find(spinners, SUM_KEY(id, runtime));
		uint64_t ns = spin_share(THREAD_FIGURES(id), spinner) * THREAD_FIGURES(id)->cpu_ns;

		if (!ns)
			continue;
		sums_at(processes, SUM_KEY(process_of(analysis, id)));
		spinning.ns += ns;
		spinning.threads++;
		if (ns > spinning.most_ns) {
			spinning.most_ns = ns;
			spinning.longest = spinner->longest;
		}
	}
	for (uint32_t id = 1; spinning.ns && id < analysis->threads->len; id++) {
		if (sums_find(processes, SUM_KEY(process_of(analysis, id)))) {
			spinning.cpu_ns += THREAD_FIGURES(id)->cpu_ns;
			spinning.runqueue_ns += THREAD_FIGURES(id)->runqueue_ns;
		}
	}
	return spinning;
}

/* The thread of an OpenMP team that works while the one that spun most does little else; or 0. */
static uint32_t find_lone_worker(struct analysis *analysis, const struct sums *spinners,
                                 uint32_t runtime, const struct spinning *spinning)
{
	uint32_t idler = spinning->longest.thread, worker = 0;
	uint64_t most_ns = spinning->most_ns / 2;

	/* With too few CPUs, the one that is waited for may just not be running. */
	if (!g_str_equal(runtimes[runtime].type, "OpenMP") ||
	    spinning->runqueue_ns >= spinning->cpu_ns / 2 ||
	    spinning->most_ns < THREAD_FIGURES(idler)->cpu_ns / 2)
		return 0;
	for (uint32_t id = 1; id < analysis->threads->len; id++) {
		const struct thread_figures *thread = THREAD_FIGURES(id);

		if (process_of(analysis, id) == process_of(analysis, idler) &&
		    thread->cpu_ns > most_ns &&
		    spin_share(thread, sums_find(spinners, SUM_KEY(id, runtime))) < 0.2) {
			worker = id;
			most_ns = thread->cpu_ns;
		}
	}
	return worker;
}

static void find_busy_waits(struct analysis *analysis, void *state)
{
	for (uint32_t runtime = 0; sums_size(state) && runtime < G_N_ELEMENTS(runtimes);
	     runtime++) {
		struct spinning spinning = sum_spinning(analysis, state, runtime);

		if (spinning.most_ns >= SPINNING &&
		    spinning.ns >= MAX(spinning.cpu_ns / 5, (analysis->end - analysis->start) / 20))
			report_busy_wait(analysis, &runtimes[runtime], &spinning,
			                 find_lone_worker(analysis, state, runtime, &spinning));
	}
}

const struct rule_family busy_wait_rules = {
	.create = create,
	.destroy = destroy,
	.span_kinds = KIND_BIT(SPAN_BLOCKED),
	.span = on_blocked,
	.event_kinds = KIND_BIT(EVENT_SPIN_TIME),
	.event = on_spin_time,
	.finish = find_busy_waits,
};
