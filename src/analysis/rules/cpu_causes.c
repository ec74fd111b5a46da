#include "analysis/rules/cpu_causes.h"

#include "base/text.h"

#define STARVED_BY_PROGRAM (500 * NS_PER_MS)
/* Any shared machine is busy now and then. */
#define STARVED_BY_NEIGHBOUR NS_PER_S
/* This much is worth a finding however long the program lives. */
#define STARVED_FOR_LONG (5 * NS_PER_S)

enum queue_cause {
	CAUSE_UNKNOWN = 0,
	CAUSE_PROGRAM = 1,
	CAUSE_NEIGHBOUR = 2,
	CAUSE_BOTH = CAUSE_PROGRAM | CAUSE_NEIGHBOUR,
};

/* Libraries that start a thread for each CPU, and the variable that tells each otherwise. */
static const struct library {
	const char *name, *variable;
} libraries[] = {
	{ "OpenBLAS", "OPENBLAS_NUM_THREADS" },
	{ "MKL", "MKL_NUM_THREADS" },
	{ "OpenMP", "OMP_NUM_THREADS" },
};

/* The threads of a crowd that did a fair part of its queueing. */
struct queuers {
	unsigned threads, processes;
	unsigned python_threads;
	uint64_t queued_ns, native_ns; /* the latter by threads that run no Python */
	uint32_t example;              /* of the pool of like names that queued most */
	unsigned pool_size;            /* 0 when that pool did not do most of the queueing */
};

struct pool {
	struct sum sum;
	uint32_t example;
};

/* Nearly two threads for each CPU wanted to run. */
static bool is_oversubscribed(const struct crowd *crowd, const struct queueing *queueing)
{
	return queueing->cpu_ns + queueing->queued_ns >= queueing->length * crowd->width * 7 / 4;
}

static enum queue_cause find_cause(const struct crowd *crowd, const struct queueing *queueing)
{
	uint64_t half = queueing->queued_ns / 2;

	if (queueing->own_ns > half)
		return CAUSE_PROGRAM;
	if (queueing->own_ns + queueing->neighbour_ns <= half)
		return CAUSE_UNKNOWN;
	return is_oversubscribed(crowd, queueing) ? CAUSE_BOTH : CAUSE_NEIGHBOUR;
}

bool crowd_is_starved(struct analysis *analysis, const struct group *threads)
{
	const struct crowd *crowd = crowd_of(analysis, threads->chief);
	const struct queueing *crowded = &crowd->crowded;
	enum queue_cause cause = find_cause(crowd, crowded);

	/* A thread that a quota has stopped is in the run queue too. */
	if (cause == CAUSE_UNKNOWN ||
	    (find_finding(analysis, "cpu-throttled", ANY_SITE) &&
	     cpu_throttled_ns(analysis, threads->chief) >= crowded->length / 10) ||
	    crowded->length < MIN(STARVED_FOR_LONG, (threads->end - threads->start) / 10))
		return false;
	if (cause & CAUSE_NEIGHBOUR)
		return crowded->length >= STARVED_BY_NEIGHBOUR;
	return crowded->length >= STARVED_BY_PROGRAM &&
	       crowded->queued_ns >= crowded->cpu_ns * 3 / 4 &&
	       movable_ns(analysis, threads) >= crowded->cpu_ns / 10;
}

static struct queuers count_queuers(struct analysis *analysis, const struct crowd *crowd)
{
	g_autoptr(sums_t) pools = sums_create(sizeof(struct pool));
	g_autoptr(sums_t) processes = sums_create(sizeof(struct sum));
	struct queuers queuers = { 0 };
	uint64_t most = 0;

	for (uint32_t id = 1; id < analysis->threads->len; id++)
		if (THREAD_FIGURES(id)->affinity == crowd->affinity)
			most = MAX(most, THREAD_FIGURES(id)->runqueue_ns);
	for (uint32_t id = 1; id < analysis->threads->len; id++) {
		const struct thread_figures *thread = THREAD_FIGURES(id);
		if (thread->affinity != crowd->affinity || thread->runqueue_ns <= most / 8)
			continue;

		g_autofree char *name = text_pool_name(catalog_thread_name(analysis->catalog, id));
		struct pool *pool = sums_at(pools, SUM_KEY(g_str_hash(name)));
		if (sum_add(&pool->sum, thread->runqueue_ns))
			pool->example = id;
		sums_at(processes, SUM_KEY(process_of(analysis, id)));
		queuers.threads++;
		queuers.python_threads += thread->gil != 0;
		queuers.queued_ns += thread->runqueue_ns;
		queuers.native_ns += thread->gil ? 0 : thread->runqueue_ns;
	}

	const struct pool *top = sums_top(pools);
	queuers.processes = MAX(sums_size(processes), 1);
	queuers.example = top ? top->example : 0;
	queuers.pool_size = top && top->sum.total > queuers.queued_ns * 2 / 3 ? top->sum.count : 0;
	return queuers;
}

/* Settings such as "OMP_NUM_THREADS=2" for the loaded libraries whose pools are too large. */
static void list_pool_settings(struct analysis *analysis, const struct queuers *queuers,
                               unsigned size, GString *names, GString *settings)
{
	for (const struct library *library = libraries;
	     library < libraries + G_N_ELEMENTS(libraries); library++) {
		g_autofree char *set =
			process_setting(analysis, queuers->example, library->variable);

		if (!process_has_setting(analysis, queuers->example, library->name) ||
		    (set && g_ascii_strtoull(set, NULL, 10) <= size))
			continue;
		g_string_append_printf(names, "%s%s", names->len ? " and " : "", library->name);
		g_string_append_printf(settings, "%s%s=%u", settings->len ? " " : "",
		                       library->variable, size);
	}
}

static char *explain_own_threads(struct analysis *analysis, const struct crowd *crowd,
                                 GString *text)
{
	struct queuers queuers = count_queuers(analysis, crowd);
	const char *process =
		catalog_process(analysis->catalog, process_of(analysis, queuers.example))->name;
	g_autofree char *pool =
		text_pool_name(catalog_thread_name(analysis->catalog, queuers.example));
	g_autoptr(GString) names = g_string_new(NULL);
	g_autoptr(GString) settings = g_string_new(NULL);
	unsigned share = MAX(crowd->width / queuers.processes, 1);

	g_string_append(text, " The program's own threads got in each other's way: ");
	if (queuers.processes > 1 && queuers.processes == queuers.threads) {
		g_string_append_printf(text, "%u busy processes, such as %s.", queuers.processes,
		                       process);
		return g_strdup_printf("Run at most %u busy worker process%s, one for each CPU, or "
		                       "allow the program more CPUs. Each job then ends sooner.",
		                       crowd->width, crowd->width > 1 ? "es" : "");
	}
	if (queuers.pool_size > 1)
		g_string_append_printf(text, "mostly %u named %s, in ", queuers.pool_size, pool);
	else
		g_string_append_printf(text, "%s and others, in ",
		                       catalog_thread_name(analysis->catalog, queuers.example));
	if (queuers.processes > 1)
		g_string_append_printf(text, "%u processes such as ", queuers.processes);
	g_string_append(text, process);
	if (process_has_setting(analysis, queuers.example, "BEAM") && strstr(pool, "sched")) {
		g_string_append(text, ". They are Erlang's schedulers.");
		return g_strdup_printf("Start erl with '+S %u:%u', so that there are no more "
		                       "schedulers than CPUs to run them.",
		                       share, share);
	}
	/* Each Python thread that calls such a library uses its pool, or one of its own. */
	if (queuers.native_ns >= queuers.queued_ns / 10 && queuers.threads > queuers.processes)
		list_pool_settings(
			analysis, &queuers,
			MAX(crowd->width / MAX(queuers.processes, queuers.python_threads), 1),
			names, settings);
	if (settings->len) {
		g_string_append_printf(text, ", which has loaded %s.", names->str);
		return g_strdup_printf("Set %s in the program's environment. Such a library sizes "
		                       "its pool as if it had every CPU to itself.",
		                       settings->str);
	}
	g_string_append_c(text, '.');
	return g_strdup_printf("Keep at most %u thread%s busy at once%s, or allow the program more "
	                       "CPUs. Each job then ends sooner.",
	                       share, share > 1 ? "s" : "",
	                       queuers.processes > 1 ? " in each process" : "");
}

static char *explain_neighbour(struct analysis *analysis, const struct crowd *crowd,
                               const struct queueing *queueing, uint32_t thread, GString *text)
{
	g_autoptr(CpuSet) spare = allowed_cpus(analysis);

	g_string_append_printf(
		text, " Other programs took %s of %s meanwhile.",
		format_share(MIN(queueing->neighbour_cpu_ns, queueing->length * crowd->width),
	                     queueing->length * crowd->width)
			.text,
		crowd->width > 1 ? "those CPUs" : "that CPU");
	hwloc_bitmap_andnot(spare, spare, crowd->cpus);
	if (!hwloc_bitmap_iszero(spare) && crowd->width == 1 &&
	    thread_in_erlang(analysis->catalog, thread).role == BEAM_SCHEDULER)
		return g_strdup("That scheduler is bound to a CPU that other work wants too. Leave "
		                "the schedulers unbound with erl's '+sbt u' (for RabbitMQ, "
		                "RABBITMQ_SCHEDULER_BIND_TYPE=u), or move the other work away.");
	if (!hwloc_bitmap_iszero(spare))
		return g_strdup("It is confined to CPUs that other work wants too, and cannot move "
		                "when another is free. Remove that binding, bind it to CPUs of its "
		                "own (--within, taskset), or move the other work away.");
	return g_strdup(
		"Move the other work away (taskset, a cpuset), lower its priority with nice, or "
		"give this program a larger CPU weight (CPUWeight=, resources.requests.cpu).");
}

void report_queueing(struct analysis *analysis, const struct crowd *crowd,
                     const struct queueing *queueing, GString *text, struct finding finding)
{
	static const char *const names[] = { NULL, "program", "neighbour", "both" };
	enum queue_cause cause = crowd ? find_cause(crowd, queueing) : CAUSE_UNKNOWN;

	finding.cause = names[cause];
	if (cause == CAUSE_PROGRAM) {
		finding.advice = explain_own_threads(analysis, crowd, text);
	} else if (cause == CAUSE_NEIGHBOUR) {
		finding.advice = explain_neighbour(analysis, crowd, queueing, finding.thread, text);
		g_string_append(text, " The cause lies outside this program.");
	} else if (cause == CAUSE_BOTH) {
		g_autofree char *first =
			explain_neighbour(analysis, crowd, queueing, finding.thread, text);
		g_autofree char *then = explain_own_threads(analysis, crowd, text);

		finding.advice = g_strdup_printf("%s If threads still queue: %s", first, then);
	} else {
		g_string_append(text, " The trace does not show what ran instead.");
		finding.advice = g_strdup("See with top what else runs on those CPUs. If it is "
		                          "this program, run fewer workers or pool threads; if "
		                          "not, move that work away or lower its priority.");
	}
	if (json_object_get(catalog_facts(analysis->catalog), "throttling_unseen")) {
		g_autofree char *otherwise = finding.advice;

		g_string_append(
			text, " A CPU quota would look the same, and its cgroup was out of sight.");
		finding.advice =
			g_strconcat("First look for throttling in the cpu.stat of the program's "
		                    "cgroup, and raise its CPU limit if there is any. Otherwise: ",
		                    otherwise, NULL);
	}
	finding.text = g_string_free(text, FALSE);
	report_finding(analysis, finding);
}
