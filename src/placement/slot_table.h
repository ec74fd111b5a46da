/* Making the seating plan (wire/bind.h) that binds a program's threads. */
#pragma once

#include "topology/cpuset.h"
#include "topology/machine.h"
#include "wire/bind.h"

/* What the user asked for. */
struct placement {
	enum treadle_bind_type type;
	const char *sct;     /* NULL for this machine */
	CpuSet *cpus;        /* NULL for all */
	const char *threads; /* a glob; NULL for all */
	bool per_process, main, wrap, local_memory;
};

struct seating {
	struct bind_table *table;
	CpuSet *home; /* the mask of a thread that is not bound */
	int segment;  /* -1 when the table is this process's alone */
};

/* Fails when the order has no CPU in `home`. */
bool seating_init(struct seating *seating, const struct placement *placement,
                  const struct machine *machine, const CpuSet *home, bool shared, GError **error);
/* Takes a seating that is all zeros. */
void seating_deinit(struct seating *seating);
typedef struct seating Seating;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Seating, seating_deinit)

/* Checks that the kernel would let a program started from here bind its threads. */
bool seating_check_permission(const struct placement *placement, GError **error);
/* The value of BIND_VARIABLE, which tells the bind library where the table is. */
char *seating_announcement(const struct seating *seating);
/* The mask that a process's run started with, or NULL when treadle is not binding it. */
CpuSet *seating_announced_home(int pid);

/* Frees the seats of threads and processes that have ended. */
void seating_sweep(struct seating *seating);
