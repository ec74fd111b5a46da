/*
 * The slots through which a running process's calls were turned to the hooks; see wire/attach.h.
 * Every call is made under the main GIL's mutex.
 */
#pragma once

#include "preload/gil/gil.h"
#include "wire/attach.h"

#pragma GCC visibility push(hidden)

bool patches_apply(const struct attach_request *request);
/* Closes the rings, and puts the program's own calls back. */
void patches_leave(struct gil *gil);
/* When the ring is closed or needs a new block: leaves if the recording has ended or its recorder
 * has died. */
void patches_review(struct gil *gil);

#pragma GCC visibility pop
