#include "topology/machine.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"

/* Shows the string around the fault, with a caret under it. */
static bool explain_sct(const char *sct, const struct treadle_error *fault, GError **error)
{
	const size_t before = 48, after = 20;
	size_t start = fault->offset > before ? fault->offset - before : 0;
	const char *rest = sct + fault->offset;
	/* All that comes before a fault is plain ASCII, so bytes are columns. */
	g_autofree char *head = g_strdup_printf("%s%.*s", start ? "..." : "",
	                                        (int)(fault->offset - start), sct + start);
	g_autofree char *cut = g_strndup(rest, after);
	g_autofree char *tail = text_printable(cut);

	return error_set_code(error, ERROR_USAGE, "bad +sct string: %s\n%s%s%s\n%*s",
	                      fault->message, head, tail, strlen(rest) > after ? "..." : "",
	                      (int)strlen(head) + 1, "^");
}

/*
 * hwloc's plugins find GPUs and parse XML. Loading them takes several times as long as reading the
 * CPUs, and only the environment can turn them off, which the library must not touch.
 */
static hwloc_topology_t open_without_plugins(enum detail detail, struct treadle_error *fault)
{
	const char *variable = "HWLOC_PLUGINS_PATH";
	bool set_by_user = g_getenv(variable);

	g_setenv(variable, "", FALSE);
	hwloc_topology_t hwloc = topology_open_hwloc(NULL, detail, fault);
	if (!set_by_user)
		g_unsetenv(variable);
	return hwloc;
}

/* hwloc crashes or stalls on some damaged files, such as one with an attribute missing. */
static bool hwloc_survives(const char *xml, enum detail detail)
{
	const rlim_t seconds_max = 3;
	int status = 0;
	pid_t child = fork();

	if (!child) {
		prctl(PR_SET_DUMPABLE, 0);
		setrlimit(RLIMIT_CPU, &(struct rlimit){ seconds_max, seconds_max });
		close(STDERR_FILENO);
		topology_open_hwloc(xml, detail, NULL);
		_exit(0);
	}
	if (child > 0)
		waitpid(child, &status, 0);
	return !status;
}

static hwloc_topology_t open_file(const char *path, enum detail detail, struct treadle_error *fault)
{
	g_autofree char *xml =
		topology_read_xml(g_str_equal(path, "-") ? "/dev/stdin" : path, fault);

	if (!xml)
		return NULL;
	if (hwloc_survives(xml, detail))
		return topology_open_hwloc(xml, detail, fault);
	topology_fail(fault, EINVAL, 0, "it is so damaged that hwloc crashes or stalls on it");
	return NULL;
}

static bool read_machine(struct machine *machine, const char *sct, const char *path,
                         enum detail detail, GError **error)
{
	struct treadle_error fault;

	if (sct) {
		/* It may come from a file with its line end. Spaces are a fault, as for erl. */
		g_autofree char *bare = g_strdup(sct);

		for (size_t end = strlen(bare); end && strchr("\r\n", bare[end - 1]);)
			bare[--end] = 0;
		machine->allowed = hwloc_bitmap_alloc_full();
		machine->topology = treadle_topology_parse(bare, &fault);
		return machine->topology || explain_sct(bare, &fault, error);
	}

	machine->topology = topology_from_hwloc(path ? open_file(path, detail, &fault)
	                                             : open_without_plugins(detail, &fault),
	                                        &fault);
	if (!machine->topology && path)
		return error_set(error,
		                 "cannot read %s: %s\n"
		                 "Save a machine's topology with 'lstopo machine.xml'.",
		                 path, fault.message);
	if (!machine->topology)
		return error_set(error,
		                 "cannot detect this machine's topology: %s\n"
		                 "Describe the machine with --sct.",
		                 fault.message);

	machine->hwloc = machine->topology->hwloc;
	machine->is_local = !path;
	machine->allowed =
		path ? hwloc_bitmap_dup(hwloc_topology_get_allowed_cpuset(machine->hwloc))
		     : affinity_get(0);
	return machine->allowed ||
	       error_set(error,
	                 "cannot tell which CPUs this process may use: %s\n"
	                 "Allow sched_getaffinity in the sandbox's system call filter.",
	                 g_strerror(errno));
}

struct machine *machine_create(const char *sct, const char *path, enum detail detail,
                               GError **error)
{
	g_autoptr(Machine) machine = g_new0(struct machine, 1);
	/* NOLINTNEXTLINE(*.Malloc): the analyser ignores g_autoptr */
	return read_machine(machine, sct, path, detail, error) ? g_steal_pointer(&machine) : NULL;
}

void machine_destroy(struct machine *machine)
{
	treadle_topology_destroy(machine->topology);
	hwloc_bitmap_free(machine->allowed);
	g_free(machine);
}

GArray *machine_order(const struct machine *machine, enum treadle_bind_type type,
                      hwloc_const_bitmap_t within)
{
	g_autofree int *cpus = g_new(int, machine->topology->size);
	int count = treadle_order(machine->topology, type, cpus);

	if (count < 0)
		g_error("cannot make a bind order: %s", g_strerror(-count));
	GArray *order = g_array_sized_new(FALSE, FALSE, sizeof(int), count);
	for (int i = 0; i < count; i++)
		if (!within || hwloc_bitmap_isset(within, cpus[i]))
			g_array_append_val(order, cpus[i]);
	return order;
}

CpuSet *machine_cpus(const struct machine *machine)
{
	CpuSet *cpus = hwloc_bitmap_alloc();

	for (int i = 0; i < machine->topology->size; i++)
		hwloc_bitmap_set(cpus, machine->topology->cpus[i].logical);
	return cpus;
}

CpuSet *machine_isolated(const struct machine *machine)
{
	return machine->hwloc && !machine->is_local ? hwloc_bitmap_alloc() : cpuset_isolated();
}

struct treadle_topology *machine_subset(const struct machine *machine, const CpuSet *cpus)
{
	const struct treadle_topology *whole = machine->topology;
	struct treadle_topology *subset = topology_create(whole->size, NULL);

	if (!subset)
		g_error("out of memory");
	for (int i = 0; i < whole->size; i++)
		if (hwloc_bitmap_isset(cpus, whole->cpus[i].logical))
			subset->cpus[subset->size++] = whole->cpus[i];
	return subset;
}

const struct treadle_cpu *machine_cpu(const struct machine *machine, int logical)
{
	for (int i = 0; i < machine->topology->size; i++)
		if (machine->topology->cpus[i].logical == logical)
			return &machine->topology->cpus[i];
	return NULL;
}

int machine_count(const struct machine *machine, enum level level)
{
	const struct treadle_cpu *cpu = machine->topology->cpus;
	const struct treadle_cpu *end = cpu + machine->topology->size;
	int count = 0;

	if (level == LEVEL_OUTSIDE_NODE || level == LEVEL_INSIDE_NODE) {
		g_autoptr(CpuSet) nodes = hwloc_bitmap_alloc();
		for (; cpu < end; cpu++)
			if (cpu_node(cpu) >= 0)
				hwloc_bitmap_set(nodes, cpu_node(cpu));
		return hwloc_bitmap_weight(nodes);
	}
	for (; cpu < end; cpu = cpu_run_end(cpu, end, level))
		count++;
	return count;
}
