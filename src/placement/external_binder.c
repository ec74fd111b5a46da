#include "placement/external_binder.h"

#include <time.h>

#include "base/error.h"
#include "linux/procfs.h"
#include "base/units.h"
#include "linux/linkage.h"

enum {
	/* Looking takes at most this share of one CPU, however many threads there are. */
	DUTY_DIVISOR = 50,
	/* Of a process with a guest, only so many threads are asked for their children. */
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
	bool has_guest, followed;
	CpuSet *home;
};

struct move {
	int tid;
	CpuSet *before;
};

struct follower {
	struct seating *seating;
	int root;
	bool for_run, children, root_has_guest;
	GHashTable *processes, *threads; /* by id */
	uint64_t pass, due;
	bool busy; /* the last pass found a process to follow */

	/* While follower_pin() runs. */
	GArray *moves;
	int refusal, refused_tid;
	int seen, moved;
};

static void free_process(void *process)
{
	hwloc_bitmap_free(((struct process *)process)->home);
	g_free(process);
}

static struct follower *create(struct seating *seating, int pid)
{
	struct follower *follower = g_new0(struct follower, 1);

	follower->seating = seating;
	follower->root = pid;
	follower->processes = g_hash_table_new_full(NULL, NULL, NULL, free_process);
	follower->threads = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	return follower;
}

struct follower *follower_create_for_pin(struct seating *seating, int pid, bool children)
{
	struct follower *follower = create(seating, pid);
	follower->children = children;
	return follower;
}

struct follower *follower_create_for_run(struct seating *seating, int pid, bool has_guest)
{
	struct follower *follower = create(seating, pid);
	follower->for_run = true;
	follower->root_has_guest = has_guest;
	return follower;
}

void follower_destroy(struct follower *follower)
{
	g_hash_table_unref(follower->processes);
	g_hash_table_unref(follower->threads);
	g_free(follower);
}

/* Returns an errno value. */
static int move(struct follower *follower, int tid, const CpuSet *mask)
{
	g_autoptr(CpuSet) before = affinity_get(tid);
	bool moves = !before || !hwloc_bitmap_isequal(before, mask);
	int code = before && affinity_set(tid, mask) ? 0 : errno;

	if (follower->moves && !code && moves) {
		struct move done = { tid, g_steal_pointer(&before) };
		g_array_append_val(follower->moves, done);
	} else if (code && code != ESRCH && !follower->refusal) {
		follower->refusal = code;
		follower->refused_tid = tid;
	}
	return code;
}

static int move_to_seat(struct follower *follower, int tid, int seat)
{
	g_autoptr(CpuSet) mask = hwloc_bitmap_alloc();
	hwloc_bitmap_only(mask, bind_seat_cpu(follower->seating->table, seat));
	return move(follower, tid, mask);
}

/* Whether a mask is what a bound thread hands down. That thread may have ended since. */
static bool is_inherited(const struct follower *follower, const CpuSet *mask)
{
	const struct bind_table *table = follower->seating->table;
	int cpu = mask ? cpuset_only(mask) : -1;

	for (int seat = 0; seat < MIN(table->reach, table->cpu_count); seat++)
		if (bind_seat_cpu(table, seat) == cpu)
			return true;
	return false;
}

/* The seat that `tid` has or now gets. Only pin's first pass overrides the program's own masks. */
static int sit(struct follower *follower, const struct process *process, int tid)
{
	struct bind_table *table = follower->seating->table;
	uint64_t owner = bind_owner(process->pid, tid);
	g_autoptr(CpuSet) mask = affinity_get(tid);
	if (!mask)
		return BIND_NO_SEAT;

	/* A wrapper's guest may have taken it before its exec. */
	int seat = bind_find(table, owner);
	if (seat == BIND_NO_SEAT) {
		bool is_own = !follower->moves && !is_inherited(follower, mask);
		struct bind_mask within;
		hwloc_bitmap_to_ulongs(is_own ? mask : process->home, table->mask_words,
		                       within.words);
		seat = bind_claim(table, owner, within.words);
	}
	if (seat == BIND_NO_SEAT)
		return seat;
	int code = move_to_seat(follower, tid, seat);
	bind_count(table, seat, owner, code);
	return code ? BIND_NO_SEAT : seat;
}

static void unbind_if_inherited(struct follower *follower, const struct process *process, int tid)
{
	g_autoptr(CpuSet) mask = affinity_get(tid);

	/* The guest of a static program's child may have seated it. */
	if (is_inherited(follower, mask) &&
	    bind_find(follower->seating->table, bind_owner(process->pid, tid)) == BIND_NO_SEAT)
		move(follower, tid, process->home);
}

static bool is_wanted(const struct follower *follower, int pid, int tid)
{
	const struct bind_table *table = follower->seating->table;
	struct task_stat stat;

	if (tid == pid)
		return table->main && pid == follower->root;
	return !*table->pattern ||
	       (procfs_stat(pid, tid, &stat) && bind_name_matches(table, stat.name));
}

static void place_thread(struct follower *follower, const struct process *process, int tid,
                         struct task *task)
{
	struct bind_table *table = follower->seating->table;
	bool is_new = !task->seen, wanted = is_wanted(follower, process->pid, tid);

	if (!is_new && wanted == task->wanted)
		return;
	task->wanted = wanted;
	if (wanted && sit(follower, process, tid) != BIND_NO_SEAT)
		return;

	if (follower->moves) {
		/* An earlier pin is undone, but for threads that its --threads may have chosen. */
		if (wanted || !*table->pattern)
			move(follower, tid, process->home);
		return;
	}
	uint64_t owner = bind_owner(process->pid, tid);
	int seat = bind_find(table, owner);
	if (seat != BIND_NO_SEAT)
		bind_release(table, seat, owner);
	unbind_if_inherited(follower, process, tid);
}

enum role {
	ROLE_THREADS,   /* each thread has a seat */
	ROLE_WORKER,    /* the process has one */
	ROLE_BYSTANDER, /* it only loses a mask that it inherited */
};

static enum role role_of(const struct follower *follower, int depth, int thread_count)
{
	const struct bind_table *table = follower->seating->table;
	bool in_scope = follower->for_run || !depth || (follower->children && depth == 1);

	if (!in_scope)
		return ROLE_BYSTANDER;
	if (!table->per_process)
		return ROLE_THREADS;
	bool works = follower->for_run ? thread_count > 1 : depth || !follower->children;
	return works || (!depth && table->main) ? ROLE_WORKER : ROLE_BYSTANDER;
}

static struct task *find_thread(struct follower *follower, int tid)
{
	struct task *task = g_hash_table_lookup(follower->threads, GINT_TO_POINTER(tid));

	if (!task)
		g_hash_table_insert(follower->threads, GINT_TO_POINTER(tid),
		                    task = g_new0(struct task, 1));
	return task;
}

static void place_threads(struct follower *follower, struct process *process, enum role role,
                          const GArray *tids)
{
	struct bind_table *table = follower->seating->table;
	bool becomes_worker = role == ROLE_WORKER && !process->task.wanted;
	int seat = BIND_NO_SEAT;

	if (becomes_worker)
		seat = sit(follower, process, process->pid);
	else if (process->task.wanted)
		seat = bind_find(table, bind_owner(process->pid, process->pid));
	process->task.wanted |= becomes_worker;

	for (guint i = 0; i < tids->len; i++) {
		int tid = g_array_index(tids, int, i);
		struct task *task = find_thread(follower, tid);

		if (!task->seen && tid != process->pid)
			table->started++;
		if (role == ROLE_THREADS)
			place_thread(follower, process, tid, task);
		else if (task->seen && !becomes_worker)
			; /* placed already */
		else if (seat != BIND_NO_SEAT)
			move_to_seat(follower, tid, seat);
		else if (!follower->moves)
			unbind_if_inherited(follower, process, tid);
		else if (role == ROLE_WORKER || process->pid == follower->root)
			move(follower, tid, process->home);
		task->seen = follower->pass;
		follower->seen += role != ROLE_BYSTANDER;
	}
}

/* A process that cannot be read, such as a set-user-ID one, is taken for what it was. */
static bool has_guest(const struct process *process)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/maps", process->pid);
	g_autofree char *maps = NULL;

	if (!g_file_get_contents(path, &maps, NULL, NULL) || !*maps)
		return !process->followed;
	return strstr(maps, "/libtreadle-bind");
}

static bool is_static(int pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/exe", pid);
	return program_linkage(path) == LINKAGE_STATIC;
}

/*
 * A process with one thread may still be in the loader, so its lack of a guest proves nothing.
 * An exec leaves one thread and may change the answer.
 */
static bool needs_following(struct follower *follower, struct process *process, const GArray *tids)
{
	if (!follower->for_run)
		return true;
	if (tids->len <= 1) {
		process->has_guest = false;
		/* A followed process's child is looked at once, for the mask that it inherited. */
		if (process->followed)
			return !process->home || !has_guest(process);
		return follower->seating->table->main && process->pid == follower->root &&
		       is_static(process->pid);
	}
	void *newest = GINT_TO_POINTER(g_array_index(tids, int, tids->len - 1));
	if (!process->has_guest && !g_hash_table_contains(follower->threads, newest))
		process->has_guest = has_guest(process);
	return !process->has_guest;
}

static struct process *find_process(struct follower *follower, int pid,
                                    const struct process *parent)
{
	struct process *process = g_hash_table_lookup(follower->processes, GINT_TO_POINTER(pid));

	if (!process) {
		process = g_new0(struct process, 1);
		process->pid = pid;
		process->followed = parent ? parent->followed : !follower->root_has_guest;
		g_hash_table_insert(follower->processes, GINT_TO_POINTER(pid), process);
	}
	process->task.seen = follower->pass;
	return process;
}

/* A wrapper such as taskset may have given a process of a run a narrower mask than the run's. */
static CpuSet *find_home(const struct follower *follower, int pid, const struct process *parent)
{
	CpuSet *mask = follower->for_run ? affinity_get(pid) : NULL;
	const CpuSet *handed_down = parent ? parent->home : NULL;

	if (mask && !(handed_down && is_inherited(follower, mask)))
		return mask;
	hwloc_bitmap_free(mask);
	return hwloc_bitmap_dup(handed_down ?: follower->seating->home);
}

static void visit(struct follower *follower, int pid, const struct process *parent, int depth)
{
	g_autoptr(GArray) tids = procfs_threads(pid);
	struct process *process = find_process(follower, pid, parent);

	process->followed = needs_following(follower, process, tids);
	if (process->followed) {
		follower->busy = true;
		process->home = process->home ?: find_home(follower, pid, parent);
		place_threads(follower, process, role_of(follower, depth, tids->len), tids);
	}

	guint parents = process->followed ? tids->len : MIN(tids->len, PARENTS_MAX);
	for (guint i = 0; i < parents && depth < DEPTH_MAX; i++) {
		g_autoptr(GArray) children = procfs_children(pid, g_array_index(tids, int, i));
		for (guint child = 0; child < children->len; child++)
			visit(follower, g_array_index(children, int, child), process, depth + 1);
	}
}

static gboolean has_ended(void *id, void *task, void *follower)
{
	return ((struct task *)task)->seen != ((struct follower *)follower)->pass;
}

static void look(struct follower *follower)
{
	follower->pass++;
	follower->busy = false;
	seating_sweep(follower->seating);
	visit(follower, follower->root, NULL, 0);
	g_hash_table_foreach_remove(follower->threads, has_ended, follower);
	g_hash_table_foreach_remove(follower->processes, has_ended, follower);
}

uint64_t follower_step(struct follower *follower)
{
	uint64_t start = monotonic_ns();
	if (start < follower->due)
		return follower->due - start;

	/* In CPU time, so that being descheduled once does not put the next look off. */
	clock_t before = clock();
	look(follower);
	uint64_t cost = (clock() - before) * (NS_PER_S / CLOCKS_PER_SEC);
	/* Wrappers give way to the real program in the first moments. */
	uint64_t idle = MIN(follower->pass * FOLLOW_PERIOD, IDLE_PERIOD);
	uint64_t period = MAX(follower->busy ? FOLLOW_PERIOD : idle, cost * DUTY_DIVISOR);
	follower->due = start + period;
	return period;
}

static bool explain_refusal(const struct follower *follower, GError **error)
{
	const char *remedy = follower->refusal == EINVAL
	                             ? "Its cpuset forbids that CPU: name others with --cpus."
	                             : "Run treadle as the process's user, or with CAP_SYS_NICE.";
	return error_set(error, "cannot move thread %d of process %d: %s\n%s\nNothing was changed.",
	                 follower->refused_tid, follower->root, g_strerror(follower->refusal),
	                 remedy);
}

bool follower_pin(struct follower *follower, GError **error)
{
	g_autoptr(GArray) moves = g_array_new(FALSE, FALSE, sizeof(struct move));
	sigset_t all, before;

	/* Ctrl-C waits until the process is wholly bound or wholly restored. */
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	follower->moves = moves;
	look(follower);
	follower->moves = NULL;
	follower->moved = moves->len;
	for (guint i = moves->len; i--;) {
		struct move *done = &g_array_index(moves, struct move, i);
		if (follower->refusal)
			affinity_set(done->tid, done->before);
		hwloc_bitmap_free(done->before);
	}
	sigprocmask(SIG_SETMASK, &before, NULL);
	return !follower->refusal || explain_refusal(follower, error);
}

int follower_threads_seen(const struct follower *follower)
{
	return follower->seen;
}

int follower_threads_moved(const struct follower *follower)
{
	return follower->moved;
}
