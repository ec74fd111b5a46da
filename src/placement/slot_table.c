#include "placement/slot_table.h"

#include <inttypes.h>
#include <linux/mempolicy.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "linux/procfs.h"

static GArray *make_order(const struct placement *placement, const struct machine *machine,
                          const CpuSet *home, GError **error)
{
	g_autoptr(CpuSet) usable = hwloc_bitmap_dup(home);

	if (placement->cpus)
		hwloc_bitmap_and(usable, usable, placement->cpus);
	GArray *order = machine_order(machine, placement->type, usable);
	if (order->len)
		return order;

	g_array_unref(order);
	g_autofree char *allowed = cpuset_text(home);
	const char *source = hwloc_bitmap_iszero(usable) ? "--cpus"
	                     : placement->sct            ? "the +sct string"
	                                                 : "the detected topology";
	g_set_error(error, TREADLE_ERROR, ERROR_FAILED,
	            "cannot bind: the program may use CPUs %s, and %s leaves none of them\n"
	            "Name some of those CPUs, or widen the program's cpuset or taskset mask.",
	            allowed, source);
	return NULL;
}

static bool allocate(struct seating *seating, size_t size, bool shared, GError **error)
{
	if (!shared) {
		seating->segment = -1;
		seating->table = g_malloc0(size);
		return true;
	}

	seating->segment = shmget(IPC_PRIVATE, size, IPC_CREAT | SHM_NORESERVE | 0600);
	void *memory = seating->segment < 0 ? (void *)-1 : shmat(seating->segment, NULL, 0);
	int code = errno;
	if (seating->segment >= 0)
		shmctl(seating->segment, IPC_RMID, NULL);
	if (memory == (void *)-1)
		return error_set(
			error,
			"cannot bind: no System V shared memory: %s\n"
			"Allow shmget and shmat, or start the program and use 'treadle pin'.",
			g_strerror(code));
	seating->table = memory;
	return true;
}

/* The raw system call answers with the size of the kernel's own masks. */
static int kernel_mask_words(void)
{
	struct bind_mask mask;
	long bytes = syscall(SYS_sched_getaffinity, 0, sizeof(mask), &mask);
	return (bytes > 0 ? (size_t)bytes : sizeof(mask)) / sizeof(long);
}

bool seating_init(struct seating *seating, const struct placement *placement,
                  const struct machine *machine, const CpuSet *home, bool shared, GError **error)
{
	g_autoptr(GArray) order = make_order(placement, machine, home, error);
	if (!order)
		return false;

	int seats = placement->wrap ? BIND_SEATS_MAX : (int)order->len, words = kernel_mask_words();
	if (!allocate(seating, sizeof(struct bind_table) + sizeof(long) * seats * words, shared,
	              error))
		return false;
	seating->home = hwloc_bitmap_dup(home);

	struct bind_table *table = seating->table;
	table->token = (uint64_t)g_random_int() << 32 | g_random_int();
	g_autofree char *namespace = g_file_read_link(BIND_PID_NAMESPACE, NULL);
	g_strlcpy(table->pid_namespace, namespace ?: "", sizeof(table->pid_namespace));
	g_strlcpy(table->pattern, placement->threads ?: "", sizeof(table->pattern));
	table->per_process = placement->per_process;
	table->main = placement->main;
	table->local_memory = placement->local_memory;
	table->cpu_count = order->len;
	table->seat_count = seats;
	table->mask_words = words;
	for (guint i = 0; i < order->len; i++)
		table->order[i] = g_array_index(order, int, i);
	return true;
}

void seating_deinit(struct seating *seating)
{
	if (seating->segment < 0)
		g_free(seating->table);
	else if (seating->table)
		shmdt(seating->table);
	hwloc_bitmap_free(seating->home);
	*seating = (struct seating){ 0 };
}

/* Each call sets what is set already. */
bool seating_check_permission(const struct placement *placement, GError **error)
{
	g_autoptr(CpuSet) mask = affinity_get(0);
	struct bind_mask nodes = { 0 };
	int mode = MPOL_DEFAULT;

	if (!mask || !affinity_set(0, mask))
		return error_set(error,
		                 "cannot bind: the kernel refuses to set CPU affinity: %s\n"
		                 "Allow sched_setaffinity in the sandbox's system call filter.",
		                 g_strerror(errno));
	if (placement->local_memory &&
	    (syscall(SYS_get_mempolicy, &mode, &nodes, BIND_CPUS_MAX, NULL, 0) ||
	     syscall(SYS_set_mempolicy, mode, &nodes, BIND_CPUS_MAX)))
		return error_set(error,
		                 "cannot bind: the kernel refuses to set a memory policy: %s\n"
		                 "Leave out --local-memory, or give the container CAP_SYS_NICE.",
		                 g_strerror(errno));
	return true;
}

char *seating_announcement(const struct seating *seating)
{
	g_autofree char *home = cpuset_text(seating->home);
	return g_strdup_printf("%d:%" PRIu64 ":%s", seating->segment, seating->table->token, home);
}

CpuSet *seating_announced_home(int pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/environ", pid);
	g_autofree char *variables = NULL;
	gsize size = 0;

	g_file_get_contents(path, &variables, &size, NULL);
	for (gsize at = 0; at < size; at += strlen(variables + at) + 1) {
		const char *list = strrchr(variables + at, ':');
		if (list && g_str_has_prefix(variables + at, BIND_VARIABLE "="))
			return cpuset_parse(list + 1, NULL);
	}
	return NULL;
}

void seating_sweep(struct seating *seating)
{
	struct bind_table *table = seating->table;

	for (int seat = 0; seat < table->reach; seat++) {
		uint64_t owner = table->seats[seat];
		int pid = bind_owner_pid(owner);
		struct task_stat stat;
		if (!owner)
			continue;

		bool ended = syscall(SYS_tgkill, pid, bind_owner_tid(owner), 0) && errno == ESRCH;
		/* A process that nobody has reaped yet still answers to its id. */
		if (!ended && pid == bind_owner_tid(owner))
			ended = procfs_stat(pid, pid, &stat) && stat.ending && stat.threads <= 1;
		if (ended)
			bind_release(table, seat, owner);
	}
}
