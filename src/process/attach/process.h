/*
 * A running process, seen from outside: its mappings and its memory. Nothing here stops it, and no
 * file that it names is opened.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct mapping {
	uint64_t start, end;
	int protection;
	const char *path; /* empty for anonymous memory */
};

struct process {
	int pid;
	int memory; /* goes dead at an exec, so nothing is ever written into a new program */
	GArray *mappings;
	char *maps;
};

/* Keeps other treadles out until process_deinit(). After a failure, the error says what forbids it
 * and the way round. */
bool process_init(struct process *process, int pid, GError **error);
void process_deinit(struct process *process);

/* False once it has ended or run another program. */
bool process_is_same(const struct process *process);

/* As they were at process_init(). NULL where nothing was mapped. */
const struct mapping *process_mapping(const struct process *process, uint64_t address);

bool process_read(const struct process *process, uint64_t address, void *out, size_t size);
/* 0 when it cannot be read. */
uint64_t process_word(const struct process *process, uint64_t address);
/* Works on read-only memory too. */
bool process_write(const struct process *process, uint64_t address, const void *data, size_t size);

/* The contents of /proc/PID/NAME, or NULL. `size` may be NULL. */
char *process_file(int pid, const char *name, size_t *size);
/* The number after "KEY:" in /proc/PID/status, or -1. */
int64_t process_status(int pid, const char *key, unsigned base);
/* The id that a process or thread has in its own PID namespace. */
int process_own_id(int pid);
