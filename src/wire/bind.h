/*
 * The slot table that all processes of one run share.
 *
 * Slot k stands for the k-th CPU of the bind order; with --wrap there are more slots, which go
 * round the order again. A thread takes the first free slot with one compare-and-swap, so a
 * process that is killed at any point leaves no lock behind, only slots that the next thread frees.
 *
 * The table is a System V segment, already marked for removal: it needs no descriptor and no file,
 * can be found again after an exec, and goes when its last user does.
 */
#pragma once

#include <errno.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* "SEGMENT:TOKEN:CPUS", where CPUS is the mask that the run started with. */
#define BIND_VARIABLE "TREADLE_BIND"
#define BIND_PID_NAMESPACE "/proc/self/ns/pid"

enum {
	BIND_CPUS_MAX = 8192, /* the most that Linux can be built for */
	BIND_SLOTS_MAX = 65536,
	BIND_WORD_BITS = 8 * sizeof(long),
	BIND_NAME_MAX = 15, /* the kernel cuts thread names here */
	BIND_NO_SLOT = -1,
};

struct bind_mask {
	unsigned long words[BIND_CPUS_MAX / BIND_WORD_BITS];
};

struct bind_table {
	uint64_t token;         /* segment ids are reused */
	char pid_namespace[64]; /* the ids in the slots mean nothing in another */
	char pattern[256];      /* empty for every thread */
	bool per_process, main, local_memory;
	int cpu_count, slot_count, mask_words;

	_Atomic int root;  /* the process that treadle started */
	_Atomic int reach; /* no slot from here on was ever taken */
	/* Counts of threads, for treadle to explain a run in which little got bound. */
	_Atomic uint64_t started, bound, without_slot, refused;
	_Atomic int refusal; /* an errno value */

	uint16_t order[BIND_CPUS_MAX];
	_Atomic uint64_t slots[BIND_SLOTS_MAX]; /* an owner, or 0 */
	/* For each slot, the `mask_words` of the mask that its thread would have had. */
	unsigned long original_masks[];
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

static inline int bind_slot_cpu(const struct bind_table *table, int slot)
{
	return table->order[slot % table->cpu_count];
}

static inline unsigned long *bind_slot_original_mask(struct bind_table *table, int slot)
{
	return table->original_masks + (size_t)slot * table->mask_words;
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

/* Takes the first free slot whose CPU is in `original_mask`. Changes errno. */
static inline int bind_claim(struct bind_table *table, uint64_t owner,
                             const unsigned long *original_mask)
{
	int alive = bind_owner_pid(owner);

	for (int slot = 0; slot < table->slot_count; slot++) {
		uint64_t holder = table->slots[slot];
		int pid = bind_owner_pid(holder);
		/* Only the first round is worth a system call; treadle sweeps the others. */
		if (holder && (pid == alive || slot >= table->cpu_count))
			continue;
		if (holder && (!kill(pid, 0) || errno != ESRCH)) {
			alive = pid;
			continue;
		}
		int cpu = bind_slot_cpu(table, slot);
		if (!(original_mask[cpu / BIND_WORD_BITS] >> cpu % BIND_WORD_BITS & 1) ||
		    !atomic_compare_exchange_strong(&table->slots[slot], &holder, owner))
			continue;

		memcpy(bind_slot_original_mask(table, slot), original_mask,
		       table->mask_words * sizeof(*original_mask));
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

/* A name that the kernel cut short matches a pattern that spells all of it out. */
static inline bool bind_name_matches(const struct bind_table *table, const char *name)
{
	return !*table->pattern || !fnmatch(table->pattern, name, 0) ||
	       (strlen(name) == BIND_NAME_MAX && !strncmp(table->pattern, name, BIND_NAME_MAX));
}
