/*
 * The slot table that all processes of one run share.
 *
 * A *place* is the set of CPUs that one thread or process is given: one CPU, or with --each a
 * core, a cache or a node. Slot k stands for the k-th place of the bind order; with --wrap there
 * are more slots, which go round the order again. A thread takes the first free slot with one
 * compare-and-swap, so a process that is killed at any point leaves no lock behind, only slots that
 * the next thread frees.
 *
 * The table is a System V segment, already marked for removal: it needs no descriptor and no file,
 * can be found again after an exec, and goes when its last user does.
 */
#pragma once

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "wire/thread_pattern.h"

/*
 * "SEGMENT:TOKEN:WIDE:CPUS". CPUS is the mask that the run started with, and WIDE is 1 when treadle
 * may have narrowed a main thread to several of them rather than to one.
 */
#define BIND_VARIABLE "TREADLE_BIND"
#define BIND_PID_NAMESPACE "/proc/self/ns/pid"

enum {
	BIND_CPUS_MAX = 8192, /* the most that Linux can be built for */
	BIND_SLOTS_MAX = 65536,
	BIND_WORD_BITS = 8 * sizeof(long),
	BIND_NAME_MAX = 15, /* the kernel cuts thread names here */
	BIND_PATTERNS_BYTES = 4096,
	BIND_NO_SLOT = -1,
};

struct bind_mask {
	unsigned long words[BIND_CPUS_MAX / BIND_WORD_BITS];
};

struct bind_table {
	uint64_t token;         /* segment ids are reused */
	char pid_namespace[64]; /* the ids in the slots mean nothing in another */
	/* The globs of --threads, each ended by a zero byte; an empty one ends the list. */
	char patterns[BIND_PATTERNS_BYTES];
	bool per_process, main, reserve, local_memory;
	int place_count, slot_count;
	int mask_words;            /* only so many words of any mask count */
	struct bind_mask run_mask; /* what the program started with */

	_Atomic int root;  /* the process that treadle started */
	_Atomic int reach; /* no slot from here on was ever taken */
	/* Counts of threads, for treadle to explain a run in which little got bound. */
	_Atomic uint64_t started, bound, without_slot, refused;
	_Atomic int refusal; /* an errno value */

	_Atomic uint64_t slots[BIND_SLOTS_MAX]; /* an owner, or 0 */
	/* The mask of each place, and then for each slot the one that its thread would have had. */
	unsigned long masks[];
};

/* A whole process holds its slot under the id of its main thread. */
static inline uint64_t bind_owner(int pid, int tid)
{
	return (uint64_t)pid << 32 | (uint32_t)tid;
}

static inline int bind_owner_pid(uint64_t owner)
{
	return owner >> 32;
}

static inline int bind_owner_tid(uint64_t owner)
{
	return (uint32_t)owner;
}

static inline unsigned long *bind_slot_place(struct bind_table *table, int slot)
{
	return table->masks + (size_t)(slot % table->place_count) * table->mask_words;
}

static inline unsigned long *bind_slot_original_mask(struct bind_table *table, int slot)
{
	return table->masks + (size_t)(table->place_count + slot) * table->mask_words;
}

/* How many places have ever been given out. */
static inline int bind_places_reached(const struct bind_table *table)
{
	int reach = table->reach;
	return reach < table->place_count ? reach : table->place_count;
}

static inline void bind_mask_copy(const struct bind_table *table, unsigned long *to,
                                  const unsigned long *from)
{
	memcpy(to, from, table->mask_words * sizeof(*to));
}

static inline bool bind_masks_equal(const struct bind_table *table, const unsigned long *a,
                                    const unsigned long *b)
{
	return !memcmp(a, b, table->mask_words * sizeof(*a));
}

static inline bool bind_masks_meet(const struct bind_table *table, const unsigned long *a,
                                   const unsigned long *b)
{
	for (int word = 0; word < table->mask_words; word++)
		if (a[word] & b[word])
			return true;
	return false;
}

/* Whether the program has left this mask alone: it is the run's, but for what --reserve took. */
static inline bool bind_is_run_mask(struct bind_table *table, const unsigned long *mask)
{
	int places = table->reserve ? bind_places_reached(table) : 0;

	for (int word = 0; word < table->mask_words; word++) {
		unsigned long run = table->run_mask.words[word], missing = run & ~mask[word];
		for (int place = 0; missing && place < places; place++)
			missing &= ~bind_slot_place(table, place)[word];
		if (missing || (mask[word] & ~run))
			return false;
	}
	return true;
}

/* The mask of a slot's thread: its place, within any mask that the program chose for it. */
static inline void bind_slot_mask(struct bind_table *table, int slot, struct bind_mask *mask)
{
	const unsigned long *original = bind_slot_original_mask(table, slot);

	bind_mask_copy(table, mask->words, bind_slot_place(table, slot));
	if (!bind_masks_equal(table, original, table->run_mask.words))
		for (int word = 0; word < table->mask_words; word++)
			mask->words[word] &= original[word];
}

static inline bool bind_get_mask(const struct bind_table *table, int tid, struct bind_mask *mask)
{
	memset(mask, 0, table->mask_words * sizeof(long));
	return syscall(SYS_sched_getaffinity, tid, table->mask_words * sizeof(long), mask) > 0;
}

/* This and the next return an errno value. */
static inline int bind_set_mask(const struct bind_table *table, int tid,
                                const struct bind_mask *mask)
{
	return syscall(SYS_sched_setaffinity, tid, table->mask_words * sizeof(long), mask) ? errno
	                                                                                   : 0;
}

static inline int bind_move_to_slot(struct bind_table *table, int tid, int slot)
{
	struct bind_mask mask;

	bind_slot_mask(table, slot, &mask);
	return bind_set_mask(table, tid, &mask);
}

static inline int bind_find(struct bind_table *table, uint64_t owner)
{
	for (int slot = 0, reach = table->reach; owner && slot < reach; slot++)
		if (table->slots[slot] == owner)
			return slot;
	return BIND_NO_SLOT;
}

static inline void bind_release(struct bind_table *table, int slot, uint64_t owner)
{
	atomic_compare_exchange_strong(&table->slots[slot], &owner, 0);
}

static inline void bind_release_process(struct bind_table *table, int pid)
{
	for (int slot = 0, reach = table->reach; slot < reach; slot++) {
		uint64_t owner = table->slots[slot];
		if (bind_owner_pid(owner) == pid)
			bind_release(table, slot, owner);
	}
}

/*
 * Takes the first free slot for a thread that has this mask. If the program chose the mask, the
 * place must meet it. Otherwise it need not: --cpus may name isolated CPUs. Changes errno.
 */
static inline int bind_claim(struct bind_table *table, uint64_t owner,
                             const unsigned long *original_mask)
{
	int alive = bind_owner_pid(owner);
	bool any_place = bind_is_run_mask(table, original_mask);

	for (int slot = 0; slot < table->slot_count; slot++) {
		uint64_t holder = table->slots[slot];
		int pid = bind_owner_pid(holder);
		/* Only the first round is worth a system call; treadle sweeps the others. */
		if (holder && (pid == alive || slot >= table->place_count))
			continue;
		if (holder && (!kill(pid, 0) || errno != ESRCH)) {
			alive = pid;
			continue;
		}
		if (!(any_place ||
		      bind_masks_meet(table, original_mask, bind_slot_place(table, slot))) ||
		    !atomic_compare_exchange_strong(&table->slots[slot], &holder, owner))
			continue;

		bind_mask_copy(table, bind_slot_original_mask(table, slot),
		               any_place ? table->run_mask.words : original_mask);
		int reach = table->reach;
		while (reach <= slot &&
		       !atomic_compare_exchange_weak(&table->reach, &reach, slot + 1))
			continue;
		return slot;
	}
	table->without_slot++;
	return BIND_NO_SLOT;
}

/* Counts an attempt to bind a slot's owner, and frees the slot if it failed with `code`. */
static inline void bind_count(struct bind_table *table, int slot, uint64_t owner, int code)
{
	if (!code) {
		table->bound++;
		return;
	}
	bind_release(table, slot, owner);
	if (code != ESRCH) {
		table->refused++;
		table->refusal = code;
	}
}

/* Whether a process's name is that of Erlang's virtual machine. */
static inline bool bind_is_beam(const char *name)
{
	return !strcmp(name, "beam") || !strncmp(name, "beam.", strlen("beam."));
}

/* A normal scheduler is "3_scheduler" up to OTP 25, and "erts_sched_3" since. */
#define BIND_SCHEDULER_PATTERNS "[0-9]*_scheduler\0erts_sched_[0-9]*\0"

/* The globs that choose a process's threads. Of BEAM's, erl's own +sbt binds only schedulers. */
static inline const char *bind_patterns_for(const struct bind_table *table,
                                            const char *process_name)
{
	return !*table->patterns && bind_is_beam(process_name) ? BIND_SCHEDULER_PATTERNS
	                                                       : table->patterns;
}

/* A name that the kernel cut short matches a pattern that spells all of it out. */
static inline bool bind_name_matches(const char *patterns, const char *name)
{
	for (const char *pattern = patterns; *pattern; pattern += strlen(pattern) + 1)
		if (thread_pattern_matches(pattern, name) ||
		    (strlen(name) == BIND_NAME_MAX && !strncmp(pattern, name, BIND_NAME_MAX)))
			return true;
	return !*patterns;
}
