/* Making the slot table (wire/bind.h) that binds a program's threads. */
#pragma once

#include "placement/placement.h"
#include "wire/bind.h"

struct slot_table {
	struct bind_table *table;
	CpuSet *original_mask; /* the mask of a thread that is not bound */
	bool wide;             /* a main thread may be narrowed to several CPUs */
	int segment;           /* -1 when the table is this process's alone */
};

/* Fails when there is no CPU to bind to. */
bool slot_table_init(struct slot_table *slot_table, const struct placement *placement,
                     const struct machine *machine, const CpuSet *original_mask, bool shared,
                     GError **error);
/* Takes a table that is all zeros. */
void slot_table_deinit(struct slot_table *slot_table);
typedef struct slot_table SlotTable;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SlotTable, slot_table_deinit)

/* The CPUs of a slot's place. */
CpuSet *slot_table_place(const struct slot_table *slot_table, int slot);

/* Checks that the kernel would let a program started from here bind its threads. */
bool slot_table_check_permission(const struct placement *placement, GError **error);
/* The value of BIND_VARIABLE, which tells the bind library where the table is. */
char *slot_table_announcement(const struct slot_table *slot_table);
/* The mask that a process's run started with, if that is what `present` was narrowed from. */
CpuSet *slot_table_announced_original_mask(int pid, const CpuSet *present);

/* Frees the slots of threads and processes that have ended. */
void slot_table_sweep(struct slot_table *slot_table);
