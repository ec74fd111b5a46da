/* Finding the CPython in a process, and what the probe must be told about it. */
#pragma once

#include "process/attach/objects.h"
#include "process/preload.h"
#include "runtimes/cpython/cpython.h"
#include "wire/attach.h"

/* The objects that make up the C library. */
GArray *interpreter_libraries(const GArray *objects, enum linkage *linkage);

/* A CPython that is running. */
struct interpreter {
	const struct cpy_layout *layout;
	uint64_t runtime;
	int pthread_tid; /* where a pthread_t's structure holds the thread's id */
};

/* False when the process has none of a version that treadle knows. */
bool interpreter_find(const struct remote_process *process, struct interpreter *interpreter);

/* From the ids that a process knows its threads by, which a PID namespace changes, to ours. */
GHashTable *interpreter_thread_ids(int pid);

enum survey {
	SURVEY_FOUND,
	SURVEY_NO_PYTHON,
	SURVEY_STARTING, /* or ending: it has no GIL just now */
	SURVEY_UNSUPPORTED,
};

/*
 * Fills in the request's image, slots, GILs and threads; a slot's `hook` is left as an attach_hook.
 * Sets the error for a Python that it cannot use.
 */
enum survey interpreter_survey(const struct remote_process *process, const GArray *objects,
                               enum linkage linkage, struct attach_request *request,
                               GError **error);
