/*
 * A running process, seen from outside: its mappings and its memory. Nothing here stops it, and no
 * file that it names is opened.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "linux/procfs.h"

struct remote_process {
	int pid;
	int memory;       /* goes dead at an exec, so nothing is ever written into a new program */
	GArray *mappings; /* as they were at the start */
};

/* Keeps other treadles out until process_deinit(). After a failure, the error says what forbids it
 * and the way round. */
bool process_init(struct remote_process *process, int pid, GError **error);
/* Likewise, but it keeps nobody out. */
bool process_init_reading(struct remote_process *process, int pid, GError **error);
void process_deinit(struct remote_process *process);

/* False once it has ended or run another program. */
bool process_is_same(const struct remote_process *process);

bool process_read(const struct remote_process *process, uint64_t address, void *out, size_t size);
/* 0 when it cannot be read. */
uint64_t process_word(const struct remote_process *process, uint64_t address);
/* Only for the process that remote_work is given. It works on read-only memory too. */
bool process_write(const struct remote_process *process, uint64_t address, const void *data,
                   size_t size);
