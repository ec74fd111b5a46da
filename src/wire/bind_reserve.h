/*
 * --reserve: threads that have no slot keep off the places of those that have. The bind library
 * applies this at once in its own process, and treadle within moments in the others.
 */
#pragma once

#include "wire/bind.h"

/* Turns a thread's mask into the one that it should have without a slot. True if that differs. */
static inline bool bind_avoid_reserved(struct bind_table *table, struct bind_mask *mask)
{
	if (!table->reserve)
		return false;

	struct bind_mask rest;
	bind_mask_copy(table, rest.words,
	               bind_is_run_mask(table, mask->words) ? table->run_mask.words : mask->words);
	for (int slot = 0, reach = table->reach; slot < reach; slot++)
		for (int word = 0; table->slots[slot] && word < table->mask_words; word++)
			rest.words[word] &= ~bind_slot_place(table, slot)[word];

	/* A thread that the program has put on reserved CPUs alone stays there. */
	if (!bind_masks_meet(table, rest.words, rest.words) ||
	    bind_masks_equal(table, rest.words, mask->words))
		return false;
	bind_mask_copy(table, mask->words, rest.words);
	return true;
}

/* Moves a thread that has no slot off the reserved CPUs, and back onto those that were freed. */
static inline void bind_keep_off_reserved(struct bind_table *table, int pid, int tid)
{
	uint64_t owner = bind_owner(pid, table->per_process ? pid : tid);
	struct bind_mask mask;

	if (!table->reserve || bind_find(table, owner) != BIND_NO_SLOT ||
	    !bind_get_mask(table, tid, &mask) || !bind_avoid_reserved(table, &mask))
		return;
	bind_set_mask(table, tid, &mask);

	/* Another thread may have bound it meanwhile, which that call would have undone. */
	int slot = bind_find(table, owner);
	if (slot != BIND_NO_SLOT)
		bind_move_to_slot(table, tid, slot);
}
