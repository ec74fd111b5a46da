#include "preload/bind/slot.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/bind/decimal.h"
#include "preload/bind/reserve.h"
#include "preload/common/libc.h"
#include "wire/bind_reserve.h"

/* From the kernel's headers, which musl does not ship. */
enum {
	MEMORY_PREFERRED = 1,
	NODES_MAX = 1024,
};

struct memory_policy {
	int mode;
	unsigned long nodes[NODES_MAX / BIND_WORD_BITS];
};

static struct bind_table *table;
static const char *patterns = "";
static int pid;
static bool has_threads;
static pthread_key_t exit_key;
static struct memory_policy first_policy;

/* The child of a vfork sees its parent's values, and so finds the slot whose mask it inherited. */
static THREAD_LOCAL uint64_t self;
static THREAD_LOCAL int slot_at_fork;

static int this_tid(void)
{
	return syscall(SYS_gettid);
}

/* A thread that the program has moved since is the program's business. */
static bool restore_original_mask(int tid, int slot)
{
	struct bind_mask ours, mask;

	bind_slot_mask(table, slot, &ours);
	if (!bind_get_mask(table, tid, &mask) || !bind_masks_equal(table, mask.words, ours.words))
		return false;
	bind_mask_copy(table, mask.words, bind_slot_original_mask(table, slot));
	bind_avoid_reserved(table, &mask);
	return !bind_set_mask(table, tid, &mask);
}

static void set_policy(const struct memory_policy *policy)
{
	if (table->local_memory)
		syscall(SYS_set_mempolicy, policy->mode, policy->nodes, NODES_MAX + 1);
}

/* Asks the kernel for the node, since a +sct string may have made its own up. */
static void prefer_local_memory(void)
{
	struct memory_policy policy = { .mode = MEMORY_PREFERRED };
	unsigned node;

	if (table->local_memory && !syscall(SYS_getcpu, NULL, &node, NULL) && node < NODES_MAX) {
		policy.nodes[node / BIND_WORD_BITS] = 1UL << node % BIND_WORD_BITS;
		set_policy(&policy);
	}
}

/* The thread's present mask is what the program chose for it, so the slot lies within that. */
static bool take_slot(int tid)
{
	uint64_t owner = bind_owner(pid, tid);
	struct bind_mask original_mask;

	if (bind_find(table, owner) != BIND_NO_SLOT || !bind_get_mask(table, tid, &original_mask))
		return false;
	int slot = bind_claim(table, owner, original_mask.words);
	if (slot == BIND_NO_SLOT)
		return false;
	int code = bind_move_to_slot(table, tid, slot);
	bind_count(table, slot, owner, code);
	if (!code && table->reserve && slot < table->place_count) {
		reserve_clear_process(table, pid);
		/* As a rule that is a worker's master. treadle sees to all the others. */
		if (table->root != pid)
			reserve_clear_process(table, table->root);
	}
	return !code;
}

static void bind_main_thread(void)
{
	if (take_slot(pid))
		prefer_local_memory();
}

static void leave_thread(void *unused)
{
	KEEP_ERRNO;

	for (int slot; table && (slot = bind_find(table, self)) != BIND_NO_SLOT;)
		bind_release(table, slot, self);
}

/* With --per process, all threads share the main thread's slot. */
static int own_slot(void)
{
	return bind_find(table, table->per_process ? bind_owner(pid, pid) : self);
}

int slot_step_out(void)
{
	KEEP_ERRNO;
	int slot = table ? own_slot() : BIND_NO_SLOT;

	if (slot == BIND_NO_SLOT || !restore_original_mask(0, slot))
		return BIND_NO_SLOT;
	set_policy(&first_policy);
	return slot;
}

void slot_step_in(int slot)
{
	KEEP_ERRNO;

	if (slot != BIND_NO_SLOT && slot == own_slot() && !bind_move_to_slot(table, 0, slot))
		prefer_local_memory();
}

bool slot_expect_thread(void)
{
	KEEP_ERRNO;

	slot_start();
	if (!table)
		return false;
	table->started++;
	/* Only while it is alone can one call bind the whole process. */
	if (table->per_process && !has_threads) {
		has_threads = true;
		bind_main_thread();
	}
	return !table->per_process;
}

bool slot_goes_by_name(void)
{
	slot_start();
	return table && *patterns;
}

bool slot_is_for(const char *name)
{
	KEEP_ERRNO;
	return bind_name_matches(patterns, name);
}

void slot_enter_thread(void)
{
	KEEP_ERRNO;

	self = bind_owner(pid, this_tid());
	pthread_setspecific(exit_key, &self);
	if (table->local_memory && own_slot() != BIND_NO_SLOT)
		prefer_local_memory();
}

void slot_place_thread(int tid, bool wanted)
{
	KEEP_ERRNO;
	uint64_t owner = bind_owner(pid, tid);
	int slot;

	/* The pid differs after a fork that ran no handlers. */
	if (tid <= 0 || tid == pid || getpid() != pid)
		return;
	if (wanted) {
		if (take_slot(tid) && owner == self)
			prefer_local_memory();
	} else if ((slot = bind_find(table, owner)) != BIND_NO_SLOT) {
		if (restore_original_mask(tid, slot) && owner == self)
			set_policy(&first_policy);
		bind_release(table, slot, owner);
	}
	bind_keep_off_reserved(table, pid, tid);
}

static bool shares_pid_namespace(const struct bind_table *shared)
{
	char name[sizeof(shared->pid_namespace)] = "";
	return readlink(BIND_PID_NAMESPACE, name, sizeof(name) - 1) < 0 ||
	       !strcmp(name, shared->pid_namespace);
}

static void begin_process(void)
{
	pid = getpid();
	self = bind_owner(pid, pid);
	has_threads = false;
	/* Left by the program that this one replaced, or by an earlier process of this id. */
	bind_release_process(table, pid);
}

static void before_fork(void)
{
	slot_at_fork = slot_step_out();
}

static void after_fork_in_parent(void)
{
	slot_step_in(slot_at_fork);
}

static void after_fork_in_child(void)
{
	KEEP_ERRNO;

	if (table && !shares_pid_namespace(table))
		table = NULL;
	if (!table)
		return;
	begin_process();
	if (table->per_process)
		bind_main_thread();
	bind_keep_off_reserved(table, pid, pid);
}

static struct bind_table *join_run(void)
{
	const char *at = getenv(BIND_VARIABLE);
	if (!at)
		return NULL;

	int segment = decimal_read(&at);
	struct bind_table *shared = shmat(segment, NULL, 0);
	if (shared == (void *)-1)
		return NULL;
	if (shared->token == decimal_read(&at) && shares_pid_namespace(shared) &&
	    !pthread_key_create(&exit_key, leave_thread))
		return shared;
	shmdt(shared);
	return NULL;
}

__attribute__((constructor)) void slot_start(void)
{
	static atomic_bool started;
	KEEP_ERRNO;

	if (started || atomic_exchange(&started, true) || !(table = join_run()))
		return;
	libc_at_fork(before_fork, after_fork_in_parent, after_fork_in_child);
	if (table->local_memory)
		syscall(SYS_get_mempolicy, &first_policy.mode, first_policy.nodes, NODES_MAX + 1,
		        NULL, 0);
	char name[BIND_NAME_MAX + 1] = "";
	syscall(SYS_prctl, PR_GET_NAME, name);
	patterns = bind_patterns_for(table, name);
	begin_process();
	if (table->main && pid == table->root)
		bind_main_thread();
}
