/* Joining a running process, and leaving it; see wire/attach.h. */
#pragma once

#include "preload/gil/gil.h"

/*
 * In a hook of the main GIL, when its ring is closed or needs a new block: puts Python's own calls
 * back if they were redirected, and the recording has ended or its recorder has died.
 */
void attach_review(struct gil *gil);
