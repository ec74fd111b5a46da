/* Finding the CPython in a process, and what the probe must be told about it. */
#pragma once

#include "process/attach/objects.h"
#include "process/preload.h"
#include "wire/attach.h"

/* The objects that make up the C library. */
GArray *interpreter_libraries(const GArray *objects, enum linkage *linkage);

enum survey {
	SURVEY_FOUND,
	SURVEY_NO_PYTHON,
	SURVEY_STARTING, /* or ending: it has no GIL just now */
	SURVEY_UNSUPPORTED,
};

/*
 * Fills in the request's image, slots, GILs and threads; a slot's `hook` is left as an attach_hook.
 * Sets the error unless it finds one.
 */
enum survey interpreter_survey(const struct remote_process *process, const GArray *objects,
                               enum linkage linkage, struct attach_request *request,
                               GError **error);
