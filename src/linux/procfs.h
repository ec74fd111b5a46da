/* Reading the kernel's small files. A task may vanish at any moment, so failure is ordinary. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Reads the start of the file at a printf-style path as a string; false sets errno. */
G_GNUC_PRINTF(3, 4) bool procfs_read(char *text, size_t size, const char *path, ...);

/* The number after `key` at the start of a line, as in "key 12" or "key : 12". */
bool procfs_field(const char *text, const char *key, uint64_t *value);

struct task_stat {
	char name[64];
	bool ending; /* on its way out, or a zombie */
	char state;
	int parent_pid, threads, cpu;
	uint64_t start_ticks; /* since boot */
};

bool procfs_stat(int pid, int tid, struct task_stat *stat);

/* Arrays of int, empty when the task is gone. */
GArray *procfs_threads(int pid);
GArray *procfs_children(int pid, int tid);
