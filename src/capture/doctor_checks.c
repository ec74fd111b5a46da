#include "capture/doctor_checks.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "capture/kernel/perf.h"
#include "capture/kernel/unprobed.h"
#include "capture/probe/inject.h"
#include "linux/cgroup.h"
#include "linux/fatal_calls.h"
#include "linux/procfs.h"
#include "linux/remote_memory.h"
#include "process/attach/refusal.h"
#include "process/attach/remote_call.h"
#include "process/preload.h"
#include "topology/cpuset.h"

static void check_clear(void *check)
{
	g_free(((struct check *)check)->text);
}

GArray *doctor_checks_create(void)
{
	GArray *checks = g_array_new(false, false, sizeof(struct check));

	g_array_set_clear_func(checks, check_clear);
	return checks;
}

void doctor_checks_add(GArray *checks, const char *name, enum verdict verdict, const char *format,
                       ...)
{
	va_list arguments;

	va_start(arguments, format);
	struct check check = { name, verdict, g_strdup_vprintf(format, arguments) };
	va_end(arguments);
	g_array_append_val(checks, check);
}

static void check_probe(GArray *checks, const char *name, enum linkage linkage)
{
	g_autoptr(GError) error = NULL;
	g_autofree char *path = preload_path("probe", linkage, &error);
	int memory = UNLESS_FATAL(memfd_create, memfd_create("treadle", MFD_CLOEXEC));

	if (seccomp_probe_obstacle())
		doctor_checks_add(checks, name, VERDICT_BROKEN,
		                  "a seccomp filter kills for %s\nAllow that call.",
		                  seccomp_probe_obstacle());
	else if (memory < 0)
		doctor_checks_add(checks, name, VERDICT_BROKEN,
		                  "memfd_create failed: %s\nAllow it in the seccomp filter.",
		                  g_strerror(errno));
	else if (!path)
		doctor_checks_add(checks, name, VERDICT_BROKEN, "%s", error->message);
	else
		doctor_checks_add(checks, name, VERDICT_OK,
		                  "the probe can be loaded into %s programs",
		                  linkage == LINKAGE_MUSL ? "musl" : "glibc");
	if (memory >= 0)
		close(memory);
}

static void check_switches(GArray *checks, const char *name, int pid)
{
	int code = perf_refusal();

	if (!code) {
		struct perf *perf = perf_create(0);

		code = perf_follow(perf, pid);
		perf_destroy(perf);
	}
	g_autofree char *why = perf_explain(code);
	if (code)
		doctor_checks_add(checks, name, VERDICT_LIMITED,
		                  "CPU use is known in totals, not switch by switch, and native "
		                  "functions are "
		                  "not named: %s",
		                  why);
	else
		doctor_checks_add(checks, name, VERDICT_OK,
		                  "every switch is recorded, and long native calls are named");
}

static void check_counters(GArray *checks)
{
	char text[96];

	if (!procfs_read(text, sizeof(text), "/proc/thread-self/schedstat"))
		doctor_checks_add(
			checks, "CPU times", VERDICT_LIMITED,
			"/proc has no schedstat, so CPU and run-queue times are left out\n"
			"Use a kernel built with CONFIG_SCHED_INFO.");
	else if (access("/proc/thread-self/children", R_OK))
		doctor_checks_add(
			checks, "CPU times", VERDICT_LIMITED,
			"/proc does not list children, so only switch records find those that are "
			"not Pythons\nUse a kernel built with CONFIG_PROC_CHILDREN.");
	else
		doctor_checks_add(checks, "CPU times", VERDICT_OK,
		                  "each thread's CPU and run-queue time can be read");
}

static const char *ptrace_remedy(void)
{
	switch (ptrace_scope()) {
	case 1:
	case 2:
		return "Run treadle as root, or `sudo sysctl kernel.yama.ptrace_scope=0`.";
	case 3:
		return "kernel.yama.ptrace_scope is 3, which only a restart undoes.";
	default:
		return "Run treadle as the program's user; in a container, add the capability "
		       "SYS_PTRACE.";
	}
}

/* The kernel checks rights before addresses, so a bad address means that reading is allowed. */
static bool can_read_memory(int pid)
{
	char byte;

	return remote_read(pid, 0, &byte, 1) || errno == EFAULT;
}

static void check_stacks(GArray *checks, int child)
{
	if (can_read_memory(child))
		doctor_checks_add(checks, "Stacks", VERDICT_OK,
		                  "can be read in the middle of a long hold");
	else
		doctor_checks_add(
			checks, "Stacks", VERDICT_LIMITED,
			"process_vm_readv is refused, so they are taken only when the GIL changes "
			"hands\n%s",
			ptrace_remedy());
}

static void check_attaching(GArray *checks, int child)
{
	if (!CAN_CALL_REMOTELY)
		doctor_checks_add(checks, "Attaching", VERDICT_LIMITED,
		                  "works on x86-64 only\n" START_IT_INSTEAD);
	else if (UNLESS_FATAL(ptrace, ptrace(PTRACE_SEIZE, child, NULL, NULL)))
		doctor_checks_add(
			checks, "Attaching", VERDICT_LIMITED,
			"ptrace is refused, so a Python must be started under treadle\n%s",
			ptrace_remedy());
	else if (ptrace_scope() == 1 && geteuid())
		doctor_checks_add(checks, "Attaching", VERDICT_LIMITED,
		                  "Yama lets a user trace only the tracer's own children\n%s",
		                  ptrace_remedy());
	else
		doctor_checks_add(checks, "Attaching", VERDICT_OK,
		                  "-p can use ptrace on %s processes",
		                  geteuid() ? "your own" : "running");
}

static void check_binding(GArray *checks, int child)
{
	g_autoptr(CpuSet) cpus = affinity_get(child);
	g_autoptr(CpuSet) isolated = cpuset_isolated();
	g_autofree char *list = cpuset_text(isolated);

	if (*list)
		doctor_checks_add(checks, "Isolated CPUs", VERDICT_OK,
		                  "%s; a program gets them only by --cpus or --within", list);
	if (cpus && affinity_set(child, cpus))
		doctor_checks_add(checks, "Binding", VERDICT_OK, "threads can be bound to CPUs");
	else
		doctor_checks_add(checks, "Binding", VERDICT_LIMITED,
		                  "sched_setaffinity failed: %s\nAllow it in the seccomp filter.",
		                  g_strerror(errno));
}

static void check_cpus(GArray *checks, const char *name, int pid)
{
	g_autoptr(CpuSet) cpus = affinity_get(pid);
	g_autofree char *list = cpus ? cpuset_text(cpus) : g_strdup("unknown");
	struct cgroups *cgroups = cgroups_create("/proc");
	struct cgroup *cgroup = cgroup_get(cgroups, pid);
	double quota = cgroup ? cgroup_quota(cgroup, 0) : 0;

	if (!cgroup)
		doctor_checks_add(
			checks, name, VERDICT_LIMITED,
			"%s; no cgroup is in sight, so throttling looks like pre-emption\n"
			"Mount the cgroup file system at /sys/fs/cgroup.",
			list);
	else if (quota > 0)
		doctor_checks_add(checks, name, VERDICT_OK, "%s, under a quota of %.3g CPUs", list,
		                  quota);
	else
		doctor_checks_add(checks, name, VERDICT_OK, "%s, with no quota", list);
	cgroup_put(cgroups, cgroup);
	cgroups_destroy(cgroups);
}

void doctor_checks_machine(GArray *checks)
{
	int gate[2];
	int child = pipe(gate) ? -1 : fork();

	if (child < 0) {
		doctor_checks_add(checks, "Recording", VERDICT_BROKEN,
		                  "cannot start a process: %s\nRaise `ulimit -u` and `ulimit -n`.",
		                  g_strerror(errno));
		return;
	}
	if (!child) {
		close(gate[1]);
		_exit(read(gate[0], gate, 1) != 0);
	}
	close(gate[0]);
	check_probe(checks, "Recording", LINKAGE_GLIBC);
	check_stacks(checks, child);
	check_switches(checks, "Switches", child);
	check_counters(checks);
	check_attaching(checks, child);
	check_binding(checks, child);
	check_cpus(checks, "CPUs", child);
	kill(child, SIGKILL);
	close(gate[1]);
	waitpid(child, NULL, 0);
}

void doctor_checks_program(GArray *checks, const char *path)
{
	g_autofree char *real = realpath(path, NULL);
	g_autofree char *python = unprobed_python_name(real ?: path);
	const char *obstacle = unprobed_obstacle(path, python);

	if (obstacle)
		doctor_checks_add(checks, "Program", VERDICT_LIMITED,
		                  "only its threads and CPUs can be recorded: %s.", obstacle);
	else
		check_probe(checks, "Program", program_linkage(path));
}

bool doctor_checks_process(GArray *checks, int pid, GError **error)
{
	g_autoptr(GError) refusal = NULL;
	int64_t tracer = procfs_status(pid, "TracerPid", 10);

	if (tracer < 0)
		return error_set(error, "there is no process %d\nFind its id with ps or pgrep.",
		                 pid);
	enum injection found = injector_examine(pid, &refusal);
	if (found == INJECTION_DONE && tracer)
		refusal_explain(pid, pid, EPERM, &refusal);
	if (found == INJECTION_NO_PYTHON)
		doctor_checks_add(checks, "Its waits", VERDICT_OK,
		                  "it runs no Python, so its threads are sampled from outside");
	else if (!refusal)
		doctor_checks_add(checks, "Its GIL", VERDICT_OK,
		                  "it runs a Python that treadle can read");
	else
		doctor_checks_add(checks, "Its GIL", VERDICT_LIMITED, "%s", refusal->message);
	check_switches(checks, "Its switches", pid);
	check_cpus(checks, "Its CPUs", pid);
	return true;
}
