#include "placement/slot_table.h"

#include <inttypes.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "linux/fatal_calls.h"
#include "linux/procfs.h"
#include "placement/memory.h"

static bool allocate(struct slot_table *slot_table, size_t size, bool shared, GError **error)
{
	if (!shared) {
		slot_table->segment = -1;
		slot_table->table = g_malloc0(size);
		return true;
	}

	slot_table->segment =
		UNLESS_FATAL(shmget, shmget(IPC_PRIVATE, size, IPC_CREAT | SHM_NORESERVE | 0600));
	void *memory = slot_table->segment < 0 ? (void *)-1 : shmat(slot_table->segment, NULL, 0);
	int code = errno;
	if (slot_table->segment >= 0)
		shmctl(slot_table->segment, IPC_RMID, NULL);
	if (memory == (void *)-1)
		return error_set(
			error,
			"cannot bind: no System V shared memory: %s\n"
			"Allow shmget and shmat, or start the program and use 'treadle pin'.",
			g_strerror(code));
	slot_table->table = memory;
	return true;
}

/* The raw system call answers with the size of the kernel's own masks. */
static int kernel_mask_words(void)
{
	struct bind_mask mask;
	long bytes = syscall(SYS_sched_getaffinity, 0, sizeof(mask), &mask);
	return (bytes > 0 ? (size_t)bytes : sizeof(mask)) / sizeof(long);
}

bool slot_table_init(struct slot_table *slot_table, const struct placement *placement,
                     const struct machine *machine, const CpuSet *original_mask, bool shared,
                     GError **error)
{
	g_autoptr(GPtrArray) places = placement_places(placement, machine, original_mask, error);
	if (!places)
		return false;

	int slots = placement->wrap ? BIND_SLOTS_MAX : (int)places->len,
	    words = kernel_mask_words();
	size_t size = sizeof(struct bind_table) + sizeof(long) * (places->len + slots) * words;
	if (!allocate(slot_table, size, shared, error))
		return false;
	slot_table->wide = placement->reserve || placement->each != HWLOC_OBJ_PU;
	slot_table->original_mask = hwloc_bitmap_dup(original_mask);

	struct bind_table *table = slot_table->table;
	table->token = (uint64_t)g_random_int() << 32 | g_random_int();
	g_autofree char *namespace = g_file_read_link(BIND_PID_NAMESPACE, NULL);
	g_strlcpy(table->pid_namespace, namespace ?: "", sizeof(table->pid_namespace));
	char *end = table->patterns;
	for (char **pattern = placement->threads; pattern && *pattern; pattern++)
		end = g_stpcpy(end, *pattern) + 1;
	table->reserve = placement->reserve;
	table->per_process = placement->per_process;
	table->main = placement->main;
	table->local_memory = placement->local_memory;
	table->place_count = places->len;
	table->slot_count = slots;
	table->mask_words = words;
	hwloc_bitmap_to_ulongs(original_mask, words, table->run_mask.words);
	for (guint i = 0; i < places->len; i++)
		hwloc_bitmap_to_ulongs(places->pdata[i], words, bind_slot_place(table, i));
	return true;
}

void slot_table_deinit(struct slot_table *slot_table)
{
	if (slot_table->segment < 0)
		g_free(slot_table->table);
	else if (slot_table->table)
		shmdt(slot_table->table);
	hwloc_bitmap_free(slot_table->original_mask);
	*slot_table = (struct slot_table){ 0 };
}

CpuSet *slot_table_place(const struct slot_table *slot_table, int slot)
{
	CpuSet *place = hwloc_bitmap_alloc();

	hwloc_bitmap_from_ulongs(place, slot_table->table->mask_words,
	                         bind_slot_place(slot_table->table, slot));
	return place;
}

/* Each call sets what is set already. */
bool slot_table_check_permission(const struct placement *placement, GError **error)
{
	g_autoptr(CpuSet) mask = affinity_get(0);

	if (!mask || !affinity_set(0, mask))
		return error_set(error,
		                 "cannot bind: the kernel refuses to set CPU affinity: %s\n"
		                 "Allow sched_setaffinity in the sandbox's system call filter.",
		                 g_strerror(errno));
	if (placement->local_memory && !memory_policy_is_permitted())
		return error_set(error,
		                 "cannot bind: the kernel refuses to set a memory policy: %s\n"
		                 "Leave out --local-memory, or give the container CAP_SYS_NICE.",
		                 g_strerror(errno));
	return true;
}

char *slot_table_announcement(const struct slot_table *slot_table)
{
	g_autofree char *original_mask = cpuset_text(slot_table->original_mask);
	return g_strdup_printf("%d:%" PRIu64 ":%d:%s", slot_table->segment,
	                       slot_table->table->token, slot_table->wide, original_mask);
}

CpuSet *slot_table_announced_original_mask(int pid, const CpuSet *present)
{
	size_t size = 0;
	g_autofree char *variables = procfs_file(pid, "environ", &size);

	for (size_t at = 0; variables && at < size; at += strlen(variables + at) + 1) {
		const char *list = strrchr(variables + at, ':');
		if (!list || !g_str_has_prefix(variables + at, BIND_VARIABLE "="))
			continue;
		/* Otherwise it was a wrapper such as taskset that narrowed it. */
		g_autoptr(CpuSet) announced = cpuset_parse(list + 1, NULL);
		bool wide = !strncmp(list - 2, ":1", 2);
		if (announced &&
		    (cpuset_only(present) >= 0 || hwloc_bitmap_isequal(present, announced) ||
		     (wide && hwloc_bitmap_isincluded(present, announced))))
			return g_steal_pointer(&announced);
	}
	return NULL;
}

void slot_table_sweep(struct slot_table *slot_table)
{
	struct bind_table *table = slot_table->table;

	for (int slot = 0; slot < table->reach; slot++) {
		uint64_t owner = table->slots[slot];
		int pid = bind_owner_pid(owner);
		struct task_stat stat;
		if (!owner)
			continue;

		bool ended = syscall(SYS_tgkill, pid, bind_owner_tid(owner), 0) && errno == ESRCH;
		/* A process that nobody has reaped yet still answers to its id. */
		if (!ended && pid == bind_owner_tid(owner))
			ended = procfs_stat(pid, pid, &stat) && stat.ending && stat.threads <= 1;
		if (ended)
			bind_release(table, slot, owner);
	}
}
