#include "placement/external_binder.h"

#include <time.h>

#include "base/error.h"
#include "base/units.h"
#include "linux/linkage.h"
#include "linux/procfs.h"
#include "wire/bind_reserve.h"

enum {
	/* Looking takes at most this share of one CPU, however many threads there are. */
	DUTY_DIVISOR = 50,
	/* Of a process with the bind library, only so many threads are asked for their children. */
	PARENTS_MAX = 64,
	DEPTH_MAX = 64,
};
static const uint64_t FOLLOW_PERIOD = 2 * NS_PER_MS, IDLE_PERIOD = 50 * NS_PER_MS;

struct task {
	uint64_t seen; /* in which pass */
	bool wanted;
};

struct process {
	struct task task;
	int pid;
	bool has_preload, followed;
	const char *patterns; /* that choose its threads */
	CpuSet *original_mask;
};

struct move {
	int tid;
	CpuSet *before;
};

struct external_binder {
	struct slot_table *slot_table;
	int root;
	bool for_run, children, root_has_preload;
	GHashTable *processes, *threads; /* by id */
	uint64_t pass, due;
	bool busy; /* the last pass found a process to follow */

	/* While external_binder_pin() runs. */
	GArray *moves;
	const CpuSet *narrowed;
	int refusal, refused_tid;
	int seen, moved;
};

static void free_process(void *process)
{
	hwloc_bitmap_free(((struct process *)process)->original_mask);
	g_free(process);
}

static struct external_binder *create(struct slot_table *slot_table, int pid)
{
	struct external_binder *binder = g_new0(struct external_binder, 1);

	binder->slot_table = slot_table;
	binder->root = pid;
	binder->processes = g_hash_table_new_full(NULL, NULL, NULL, free_process);
	binder->threads = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	return binder;
}

struct external_binder *external_binder_create_for_pin(struct slot_table *slot_table, int pid,
                                                       bool children, const CpuSet *narrowed)
{
	struct external_binder *binder = create(slot_table, pid);
	binder->children = children;
	binder->narrowed = narrowed;
	return binder;
}

struct external_binder *external_binder_create_for_run(struct slot_table *slot_table, int pid,
                                                       bool has_preload)
{
	struct external_binder *binder = create(slot_table, pid);
	binder->for_run = true;
	binder->root_has_preload = has_preload;
	return binder;
}

void external_binder_destroy(struct external_binder *binder)
{
	g_hash_table_unref(binder->processes);
	g_hash_table_unref(binder->threads);
	g_free(binder);
}

/* Returns an errno value. */
static int move(struct external_binder *binder, int tid, const CpuSet *mask)
{
	g_autoptr(CpuSet) before = affinity_get(tid);
	bool moves = !before || !hwloc_bitmap_isequal(before, mask);
	int code = before && affinity_set(tid, mask) ? 0 : errno;

	if (binder->moves && !code && moves) {
		struct move done = { tid, g_steal_pointer(&before) };
		g_array_append_val(binder->moves, done);
	} else if (code && code != ESRCH && !binder->refusal) {
		binder->refusal = code;
		binder->refused_tid = tid;
	}
	return code;
}

static int move_to_slot(struct external_binder *binder, int tid, int slot)
{
	g_autoptr(CpuSet) mask = hwloc_bitmap_alloc();
	struct bind_table *table = binder->slot_table->table;
	struct bind_mask words;

	bind_slot_mask(table, slot, &words);
	hwloc_bitmap_from_ulongs(mask, table->mask_words, words.words);
	return move(binder, tid, mask);
}

/* Whether a mask is what a bound thread hands down. That thread may have ended since. */
static bool is_inherited(const struct external_binder *binder, const CpuSet *mask)
{
	struct bind_table *table = binder->slot_table->table;
	struct bind_mask words;

	if (!mask)
		return false;
	hwloc_bitmap_to_ulongs(mask, table->mask_words, words.words);
	for (int slot = 0; slot < bind_places_reached(table); slot++)
		if (bind_masks_equal(table, bind_slot_place(table, slot), words.words))
			return true;
	return false;
}

/* The slot that `tid` has or now gets. Only pin's first pass overrides the program's own masks. */
static int take_slot(struct external_binder *binder, const struct process *process, int tid)
{
	struct bind_table *table = binder->slot_table->table;
	uint64_t owner = bind_owner(process->pid, tid);
	g_autoptr(CpuSet) mask = affinity_get(tid);
	if (!mask)
		return BIND_NO_SLOT;

	/* A wrapper's bind library may have taken it before its exec. */
	int slot = bind_find(table, owner);
	if (slot == BIND_NO_SLOT) {
		bool is_own = !binder->moves && !is_inherited(binder, mask);
		struct bind_mask within;
		hwloc_bitmap_to_ulongs(is_own ? mask : process->original_mask, table->mask_words,
		                       within.words);
		slot = bind_claim(table, owner, within.words);
	}
	if (slot == BIND_NO_SLOT)
		return slot;
	int code = move_to_slot(binder, tid, slot);
	bind_count(table, slot, owner, code);
	return code ? BIND_NO_SLOT : slot;
}

static void unbind_if_inherited(struct external_binder *binder, const struct process *process,
                                int tid)
{
	g_autoptr(CpuSet) mask = affinity_get(tid);

	/* The bind library in a static program's child may have given it a slot. */
	if (is_inherited(binder, mask) &&
	    bind_find(binder->slot_table->table, bind_owner(process->pid, tid)) == BIND_NO_SLOT)
		move(binder, tid, process->original_mask);
}

static bool is_wanted(const struct external_binder *binder, const struct process *process, int tid)
{
	struct task_stat stat;

	if (tid == process->pid)
		return binder->slot_table->table->main && tid == binder->root;
	return !*process->patterns || (procfs_stat(process->pid, tid, &stat) &&
	                               bind_name_matches(process->patterns, stat.name));
}

/* An earlier pin with --reserve has narrowed threads that it did not bind, in every descendant. */
static void undo_narrowing(struct external_binder *binder, const struct process *process, int tid)
{
	g_autoptr(CpuSet) mask = binder->moves && binder->narrowed ? affinity_get(tid) : NULL;

	if (mask && hwloc_bitmap_isequal(mask, binder->narrowed))
		move(binder, tid, process->original_mask);
}

static void place_thread(struct external_binder *binder, const struct process *process, int tid,
                         struct task *task)
{
	struct bind_table *table = binder->slot_table->table;
	bool is_new = !task->seen, wanted = is_wanted(binder, process, tid);

	if (!is_new && wanted == task->wanted)
		return;
	task->wanted = wanted;
	if (wanted && take_slot(binder, process, tid) != BIND_NO_SLOT)
		return;

	if (binder->moves) {
		/* An earlier pin is undone, but for threads that its --threads may have chosen. */
		if (wanted || !*table->patterns)
			move(binder, tid, process->original_mask);
		return;
	}
	uint64_t owner = bind_owner(process->pid, tid);
	int slot = bind_find(table, owner);
	if (slot != BIND_NO_SLOT)
		bind_release(table, slot, owner);
	unbind_if_inherited(binder, process, tid);
}

enum role {
	ROLE_THREADS,   /* each thread has a slot */
	ROLE_WORKER,    /* the process has one */
	ROLE_BYSTANDER, /* it only loses a mask that it inherited */
};

static enum role role_of(const struct external_binder *binder, int depth, int thread_count)
{
	const struct bind_table *table = binder->slot_table->table;
	bool in_scope = binder->for_run || !depth || (binder->children && depth == 1);

	if (!in_scope)
		return ROLE_BYSTANDER;
	if (!table->per_process)
		return ROLE_THREADS;
	bool works = binder->for_run ? thread_count > 1 : depth || !binder->children;
	return works || (!depth && table->main) ? ROLE_WORKER : ROLE_BYSTANDER;
}

static struct task *find_thread(struct external_binder *binder, int tid)
{
	struct task *task = g_hash_table_lookup(binder->threads, GINT_TO_POINTER(tid));

	if (!task)
		g_hash_table_insert(binder->threads, GINT_TO_POINTER(tid),
		                    task = g_new0(struct task, 1));
	return task;
}

static void place_threads(struct external_binder *binder, struct process *process, enum role role,
                          const GArray *tids)
{
	struct bind_table *table = binder->slot_table->table;
	bool becomes_worker = role == ROLE_WORKER && !process->task.wanted;
	int slot = BIND_NO_SLOT;
	struct task_stat stat = { 0 };

	if (role == ROLE_THREADS)
		procfs_stat(process->pid, process->pid, &stat);
	process->patterns = bind_patterns_for(table, stat.name);
	for (guint i = 0; i < tids->len; i++)
		undo_narrowing(binder, process, g_array_index(tids, int, i));
	if (becomes_worker)
		slot = take_slot(binder, process, process->pid);
	else if (process->task.wanted)
		slot = bind_find(table, bind_owner(process->pid, process->pid));
	process->task.wanted |= becomes_worker;

	for (guint i = 0; i < tids->len; i++) {
		int tid = g_array_index(tids, int, i);
		struct task *task = find_thread(binder, tid);

		if (!task->seen && tid != process->pid)
			table->started++;
		if (role == ROLE_THREADS)
			place_thread(binder, process, tid, task);
		else if (task->seen && !becomes_worker)
			; /* placed already */
		else if (slot != BIND_NO_SLOT)
			move_to_slot(binder, tid, slot);
		else if (!binder->moves)
			unbind_if_inherited(binder, process, tid);
		else if (role == ROLE_WORKER || process->pid == binder->root)
			move(binder, tid, process->original_mask);
		task->seen = binder->pass;
		binder->seen += binder->moves && role != ROLE_BYSTANDER;
	}
}

/* A process that cannot be read, such as a set-user-ID one, is taken for what it was. */
static bool has_preload(const struct process *process)
{
	g_autofree char *maps = procfs_file(process->pid, "maps", NULL);

	if (!maps || !*maps)
		return !process->followed;
	return strstr(maps, "/libtreadle-bind");
}

static bool is_static(int pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/exe", pid);
	return program_linkage(path) == LINKAGE_STATIC;
}

/*
 * A process with one thread may still be in the loader, so its lack of the bind library proves
 * nothing. An exec leaves one thread and may change the answer.
 */
static bool needs_following(struct external_binder *binder, struct process *process,
                            const GArray *tids)
{
	if (!binder->for_run)
		return true;
	if (tids->len <= 1) {
		process->has_preload = false;
		/* A followed process's child is looked at once, for the mask that it inherited. */
		if (process->followed)
			return !process->original_mask || !has_preload(process);
		return binder->slot_table->table->main && process->pid == binder->root &&
		       is_static(process->pid);
	}
	void *newest = GINT_TO_POINTER(g_array_index(tids, int, tids->len - 1));
	if (!process->has_preload && !g_hash_table_contains(binder->threads, newest))
		process->has_preload = has_preload(process);
	return !process->has_preload;
}

static struct process *find_process(struct external_binder *binder, int pid,
                                    const struct process *parent)
{
	struct process *process = g_hash_table_lookup(binder->processes, GINT_TO_POINTER(pid));

	if (!process) {
		process = g_new0(struct process, 1);
		process->pid = pid;
		process->followed = parent ? parent->followed : !binder->root_has_preload;
		g_hash_table_insert(binder->processes, GINT_TO_POINTER(pid), process);
	}
	process->task.seen = binder->pass;
	return process;
}

/* A wrapper such as taskset may have given a process of a run a narrower mask than the run's. */
static CpuSet *find_original_mask(const struct external_binder *binder, int pid,
                                  const struct process *parent)
{
	CpuSet *mask = binder->for_run ? affinity_get(pid) : NULL;
	const CpuSet *handed_down = parent ? parent->original_mask : NULL;

	if (mask && !(handed_down && is_inherited(binder, mask)))
		return mask;
	hwloc_bitmap_free(mask);
	return hwloc_bitmap_dup(handed_down ?: binder->slot_table->original_mask);
}

static void visit(struct external_binder *binder, int pid, const struct process *parent, int depth)
{
	g_autoptr(GArray) tids = procfs_threads(pid);
	struct process *process = find_process(binder, pid, parent);

	process->followed = needs_following(binder, process, tids);
	if (process->followed) {
		binder->busy = true;
		process->original_mask =
			process->original_mask ?: find_original_mask(binder, pid, parent);
		place_threads(binder, process, role_of(binder, depth, tids->len), tids);
	}

	/* pin's first pass can still be taken back, and these moves could not. */
	for (guint i = 0; i < tids->len && !binder->moves; i++)
		bind_keep_off_reserved(binder->slot_table->table, pid, g_array_index(tids, int, i));

	guint parents = process->followed ? tids->len : MIN(tids->len, PARENTS_MAX);
	for (guint i = 0; i < parents && depth < DEPTH_MAX; i++) {
		g_autoptr(GArray) children = procfs_children(pid, g_array_index(tids, int, i));
		for (guint child = 0; child < children->len; child++)
			visit(binder, g_array_index(children, int, child), process, depth + 1);
	}
}

static gboolean has_ended(void *id, void *task, void *binder)
{
	return ((struct task *)task)->seen != ((struct external_binder *)binder)->pass;
}

static void look(struct external_binder *binder)
{
	binder->pass++;
	binder->busy = false;
	slot_table_sweep(binder->slot_table);
	visit(binder, binder->root, NULL, 0);
	g_hash_table_foreach_remove(binder->threads, has_ended, binder);
	g_hash_table_foreach_remove(binder->processes, has_ended, binder);
}

uint64_t external_binder_step(struct external_binder *binder)
{
	uint64_t start = monotonic_ns();
	if (start < binder->due)
		return binder->due - start;

	/* In CPU time, so that being descheduled once does not put the next look off. */
	clock_t before = clock();
	look(binder);
	uint64_t cost = (clock() - before) * (NS_PER_S / CLOCKS_PER_SEC);
	/* Wrappers give way to the real program in the first moments. */
	uint64_t idle = MIN(binder->pass * FOLLOW_PERIOD, IDLE_PERIOD);
	uint64_t period = MAX(binder->busy ? FOLLOW_PERIOD : idle, cost * DUTY_DIVISOR);
	binder->due = start + period;
	return period;
}

static bool explain_refusal(const struct external_binder *binder, GError **error)
{
	const char *remedy = binder->refusal == EINVAL
	                             ? "Its cpuset forbids that CPU: name others with --cpus."
	                             : "Run treadle as the process's user, or with CAP_SYS_NICE.";
	return error_set(error, "cannot move thread %d of process %d: %s\n%s\nNothing was changed.",
	                 binder->refused_tid, binder->root, g_strerror(binder->refusal), remedy);
}

bool external_binder_pin(struct external_binder *binder, GError **error)
{
	g_autoptr(GArray) moves = g_array_new(FALSE, FALSE, sizeof(struct move));
	sigset_t all, before;

	/* Ctrl-C waits until the process is wholly bound or wholly restored. */
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	binder->moves = moves;
	look(binder);
	binder->moves = NULL;
	binder->moved = moves->len;
	for (guint i = moves->len; i--;) {
		struct move *done = &g_array_index(moves, struct move, i);
		if (binder->refusal)
			affinity_set(done->tid, done->before);
		hwloc_bitmap_free(done->before);
	}
	if (!binder->refusal && binder->slot_table->table->reserve)
		look(binder);
	sigprocmask(SIG_SETMASK, &before, NULL);
	return !binder->refusal || explain_refusal(binder, error);
}

int external_binder_threads_seen(const struct external_binder *binder)
{
	return binder->seen;
}

int external_binder_threads_moved(const struct external_binder *binder)
{
	return binder->moved;
}
