/* The memory file behind a ring, and its way to the recorder. Nothing here waits. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#pragma GCC visibility push(hidden)

/* As much of `size` as a file may have. Growing one past `ulimit -f` would raise SIGXFSZ. */
size_t ring_file_allowed(size_t size);

/*
 * Makes a file of `size` bytes and maps `span` bytes of it, at `*memory` if that is set. Returns
 * its descriptor, for ring_file_send(), or -1. A fork child does not inherit the mapping.
 */
int ring_file_create(void **memory, size_t span, size_t size);
/* Closes the file. It is sent only if `ready`. */
bool ring_file_send(int file, bool ready);
/* Gives the memory back, but leaves it safe to touch, since other threads may still do so. */
bool ring_file_discard(void *memory, size_t span);

/* Makes sure of the pages. Fails where touching them would raise SIGBUS. Keeps errno. */
bool ring_file_back(void *start, size_t size);

/* Asks the kernel, so it is for when a ring has stopped draining. Keeps errno. */
bool ring_recorder_is_gone(void);

#pragma GCC visibility pop
