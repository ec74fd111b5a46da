#include "capture/kernel/kernel.h"

#include <sys/wait.h>
#include <unistd.h>

#include "base/units.h"
#include "capture/kernel/counters.h"
#include "capture/kernel/machine_load.h"
#include "capture/kernel/switches.h"
#include "capture/kernel/unprobed.h"

/* The sampler takes one part in this many: of all CPUs but at most a tenth of one, or of one. */
enum {
	SHARE_IN_DETAIL = 200,
	SHARE_IN_DETAIL_MIN = 10,
	SHARE_IN_BACKGROUND = 300,
};

struct kernel {
	struct tasks tasks;
	struct counters counters;
	struct switches switches;
	struct perf *perf; /* NULL when refused or not wanted */
	struct native *native;
	struct native_stacks *stacks;
	struct sampler *sampler;
	struct unprobed *unprobed;
	struct machine_load load;
	int program; /* our child, if we started it */
	int refusal;
	bool wants_native;
	unsigned share_in_detail;
	bool finished;
	guint handed; /* of the gathered events */
};

static void set_fact(struct kernel *kernel, const char *key, json_t *value)
{
	json_t *facts = catalog_facts(task_ids_catalog(kernel->tasks.task_ids));

	if (value)
		json_object_set_new(facts, key, value);
	else
		json_object_del(facts, key);
}

static void set_facts(struct kernel *kernel, bool last)
{
	const struct switches *switches = &kernel->switches;
	int failure = kernel->refusal ?: switches->failure;
	bool perf = switches->recorded || (switches->wanted && !failure && !last);
	g_autofree char *reason = NULL;

	if (failure)
		reason = perf_explain(failure);
	else if (!switches->wanted)
		reason = g_strdup("switch records were not asked for");
	else if (!perf)
		reason = g_strdup(
			"the program ended before the kernel was ready to record switches");
	else if (switches->rested)
		reason = g_strdup("switch records were paused while threads switched so often that "
		                  "recording them would have slowed the program");
	set_fact(kernel, "cpu_source", json_string(perf ? "perf" : "proc"));
	set_fact(kernel, "cpu_source_reason", reason ? json_string(reason) : NULL);
	if (kernel->counters.quota > 0)
		set_fact(kernel, "cpu_quota", json_real(kernel->counters.quota));
	if (kernel->counters.cgroup_unseen)
		set_fact(kernel, "throttling_unseen", json_true());
	if (kernel->counters.cgroup_unseen && cgroups_are_mounted(kernel->tasks.cgroups))
		catalog_note(task_ids_catalog(kernel->tasks.task_ids),
		             "The program's cgroup is out of treadle's sight, as from another "
		             "container, so a CPU quota cannot be told from other work on its "
		             "CPUs. Run treadle in the program's container or on the host.");
}

struct kernel *kernel_create(struct task_ids *task_ids, const struct kernel_options *options)
{
	struct kernel *kernel = g_new0(struct kernel, 1);

	tasks_init(&kernel->tasks, task_ids, options->epoch);
	counters_init(&kernel->counters, &kernel->tasks, options->sample_period);
	kernel->unprobed = unprobed_create(&kernel->tasks);
	if ((options->switches || options->native) && !(kernel->refusal = perf_refusal()))
		kernel->perf = perf_create(options->epoch);
	kernel->share_in_detail =
		MAX(SHARE_IN_DETAIL / MAX(g_get_num_processors(), 2), SHARE_IN_DETAIL_MIN);
	kernel->stacks = native_stacks_create(task_ids_catalog(task_ids));
	kernel->sampler =
		sampler_create(&kernel->tasks, kernel->perf, kernel->stacks, &options->python);
	if (kernel->perf)
		kernel->native = native_create(&kernel->tasks, kernel->perf, kernel->stacks);
	switches_init(&kernel->switches, &kernel->counters, kernel->perf, kernel->native);
	kernel_set_pace(kernel, options->poll_period, options->sample_period, options->native);
	kernel->switches.wanted = kernel->perf && options->switches;
	kernel->counters.dates_readings = !kernel->perf;
	set_facts(kernel, false);
	return kernel;
}

void kernel_destroy(struct kernel *kernel)
{
	switches_deinit(&kernel->switches);
	if (kernel->native)
		native_destroy(kernel->native);
	sampler_destroy(kernel->sampler);
	native_stacks_destroy(kernel->stacks);
	if (kernel->perf)
		perf_destroy(kernel->perf);
	unprobed_destroy(kernel->unprobed);
	machine_load_deinit(&kernel->load);
	counters_deinit(&kernel->counters);
	tasks_deinit(&kernel->tasks);
	g_free(kernel);
}

void kernel_watch(struct kernel *kernel, int pid, bool fresh)
{
	struct task *task = counters_find(&kernel->counters, pid, pid, kernel->tasks.latest);

	if (task && fresh && !task->followed) {
		kernel->program = pid;
		task->old = false;
		switches_follow_fresh(&kernel->switches, task);
	}
}

/* The probe may name a thread first, or one that came and went between two readings. */
static void adopt_newcomers(struct kernel *kernel, uint64_t now)
{
	struct tasks *tasks = &kernel->tasks;

	for (int pid, tid; task_ids_next_newcomer(tasks->task_ids, &pid, &tid);) {
		if (counters_find(&kernel->counters, pid, tid, now))
			continue;
		uint64_t end = tasks_present(tasks);
		tasks_emit(tasks, EVENT_THREAD_END, task_ids_thread(tasks->task_ids, pid, tid, now),
		           end, 0);
		task_ids_end_thread(tasks->task_ids, tid, end);
		if (!counters_find(&kernel->counters, pid, pid, now))
			task_ids_end_process(tasks->task_ids, pid, now);
	}
}

/* Job control stops treadle along with the program, so that no reading finds the program stopped.
 */
static void note_shared_stop(struct kernel *kernel, uint64_t now)
{
	siginfo_t change = { 0 };
	struct task_stat stat;
	uint64_t since = kernel->counters.polled;
	int program = kernel->program;
	bool paused = now >= since + LONG_PAUSE;

	if (!program)
		return;
	/* treadle may be the first to go on. Asking also clears the news of an earlier stop. */
	bool still = paused && procfs_stat(program, program, &stat) && stat.state == 'T';
	if (waitid(P_PID, program, &change, WCONTINUED | WNOHANG) || !paused ||
	    !(still || change.si_pid))
		return;

	g_autoptr(GList) tasks = g_hash_table_get_values(kernel->tasks.threads);
	for (GList *each = tasks; each; each = each->next) {
		struct task *task = each->data;

		if (!task->ended && getpgid(task->process->pid) == getpgid(program))
			task_set_stopped(&kernel->tasks, task, "signal", since);
	}
}

void kernel_poll(struct kernel *kernel, uint64_t now, bool last)
{
	double quota = kernel->counters.quota;
	int failure = kernel->switches.failure;
	bool rested = kernel->switches.rested, unseen = kernel->counters.cgroup_unseen;

	g_array_remove_range(kernel->tasks.events, 0, kernel->handed);
	kernel->handed = 0;
	kernel->finished = last;
	sampler_catch_up(kernel->sampler, now);
	note_shared_stop(kernel, now);
	if (kernel->perf)
		switches_poll(&kernel->switches, now, last);
	else
		g_queue_clear(&kernel->tasks.arrivals);
	adopt_newcomers(kernel, now);
	counters_poll(&kernel->counters, now, last);
	machine_load_poll(&kernel->load, &kernel->tasks, now, last);
	if (kernel->native && !last)
		native_poll(kernel->native, now, kernel->wants_native);
	if (!last)
		sampler_poll(kernel->sampler, now);
	unprobed_poll(kernel->unprobed, now, last);
	if (last || quota != kernel->counters.quota || failure != kernel->switches.failure ||
	    rested != kernel->switches.rested || unseen != kernel->counters.cgroup_unseen)
		set_facts(kernel, last);
}

void kernel_set_pace(struct kernel *kernel, uint64_t poll_period, uint64_t sample_period,
                     bool native)
{
	kernel->counters.period = sample_period;
	kernel->wants_native = native;
	machine_load_set_pace(&kernel->load, sample_period);
	sampler_set_pace(kernel->sampler, poll_period,
	                 native ? kernel->share_in_detail : SHARE_IN_BACKGROUND);
}

void kernel_attached(struct kernel *kernel, int pid)
{
	sampler_attached(kernel->sampler, pid);
}

void kernel_forget(struct kernel *kernel, uint64_t before)
{
	sampler_forget(kernel->sampler, before);
}

size_t kernel_read(struct kernel *kernel, uint64_t until, struct event *events, size_t max)
{
	const GArray *gathered = kernel->tasks.events;
	size_t count = 0;

	/* Held up since the poll, as by a stop: what happened meanwhile would come too late in the
	 * next. */
	if (until >= kernel->counters.polled + LONG_PAUSE && !kernel->finished)
		kernel_poll(kernel, until, false);
	while (count < max && kernel->handed < gathered->len &&
	       g_array_index(gathered, struct event, kernel->handed).time <= until)
		events[count++] = g_array_index(gathered, struct event, kernel->handed++);
	kernel->tasks.latest = MAX(kernel->tasks.latest, MIN(until, kernel->counters.polled));
	return count;
}
