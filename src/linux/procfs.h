/* Reading the kernel's small files. A task may vanish at any moment, so failure is ordinary. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Reads the start of the file at a printf-style path as a string; false sets errno. */
G_GNUC_PRINTF(3, 4) bool procfs_read(char *text, size_t size, const char *path, ...);

/* The whole of /proc/PID/NAME, or NULL. `size` may be NULL. The caller frees it. */
char *procfs_file(int pid, const char *name, size_t *size);

/* Where the link /proc/PID/NAME leads, or NULL. The caller frees it. */
char *procfs_link(int pid, const char *name);
/* The value of an AT_ entry that the kernel gave the program, or 0. */
uint64_t procfs_auxv(int pid, uint64_t type);

/* The number after `key` at the start of a line, as in "key 12" or "key : 12". */
bool procfs_field(const char *text, const char *key, uint64_t *value);

struct task_stat {
	char name[64];
	bool ending; /* on its way out, or a zombie */
	bool forked; /* a copy of its parent, which has run no program of its own */
	char state;
	int parent_pid, threads, cpu;
	uint64_t start_ticks; /* since boot */
};

bool procfs_stat(int pid, int tid, struct task_stat *stat);

struct task_schedstat {
	uint64_t running_ns, queued_ns; /* on a CPU, and waiting for one */
	uint64_t slices;
};

/* A kernel that keeps no such figures gives zeros. */
bool procfs_schedstat(int pid, int tid, struct task_schedstat *stat);

/* Arrays of int, empty when the task is gone. */
GArray *procfs_threads(int pid);
GArray *procfs_children(int pid, int tid);

/* What follows "KEY:" in the text of a status file, or NULL. `status` may be NULL. */
char *procfs_status_value(char *status, const char *key);
/* The number after "KEY:" in the status of a process or thread, or -1. */
int64_t procfs_status(int id, const char *key, unsigned base);
/* The id that a process or thread has in its own PID namespace. */
int procfs_own_id(int id);
/* The reverse: our id for the thread that the process knows as `own_id`, or 0 if it has none. */
int procfs_find_thread(int pid, int own_id);

struct task_syscall {
	long number; /* -1 when it is blocked outside a call, as in a page fault */
	uint64_t arguments[6];
	uint64_t stack_pointer, program_counter;
};

/* False, with errno 0, for a thread that is running or wants to. It takes the right to ptrace. */
bool procfs_syscall(int pid, int tid, struct task_syscall *call);
/* Whether the thread is blocked in the same call as it was. */
bool procfs_still_in(int pid, int tid, const struct task_syscall *call);

struct mapping {
	uint64_t start, end, offset, inode;
	uint32_t device;
	int protection;
	const char *path; /* empty for anonymous memory */
};

/* An array of struct mapping, by address; empty, with errno set, when it cannot be read. */
GArray *procfs_maps(int pid);
/* NULL where nothing is mapped. */
const struct mapping *mapping_at(const GArray *maps, uint64_t address);
/* Whether it is of glibc's libc or libpthread. */
bool mapping_is_libc(const struct mapping *mapping);
/* Whether it is of a library that treadle preloaded. */
bool mapping_is_treadles(const struct mapping *mapping);

/* The columns of a "cpuN" line in /proc/stat. A guest's time is part of the first two already. */
enum cpu_column {
	CPU_USER,
	CPU_NICE,
	CPU_SYSTEM,
	CPU_IDLE,
	CPU_IOWAIT,
	CPU_IRQ,
	CPU_SOFTIRQ,
	CPU_STEAL,
	CPU_COLUMNS,
};

struct cpu_ticks {
	bool known; /* it is online */
	int64_t of[CPU_COLUMNS];
};

/* An array of struct cpu_ticks, by CPU. */
GArray *procfs_cpu_ticks(void);
