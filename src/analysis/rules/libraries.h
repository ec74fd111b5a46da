/* Telling from a stack which library is involved, so that advice can name its setting. */
#pragma once

#include <string.h>

#include "trace/catalog.h"

static inline bool stack_has_file_before(const struct catalog *catalog, uint32_t stack,
                                         const char *part, uint32_t last_flags)
{
	for (; stack; stack = catalog_stack(catalog, stack)->caller) {
		const struct frame_entry *frame =
			catalog_frame(catalog, catalog_stack(catalog, stack)->frame);
		if (frame->flags & last_flags || frame_starts_process(frame))
			return false;
		if (strstr(frame->file, part))
			return true;
	}
	return false;
}

/* Whether any frame's file has `part` in its path. */
static inline bool stack_has_file(const struct catalog *catalog, uint32_t stack, const char *part)
{
	return stack_has_file_before(catalog, stack, part, 0);
}

/* The same, among the frames that the user's own code has called. */
static inline bool waits_in_file(const struct catalog *catalog, uint32_t stack, const char *part)
{
	return stack_has_file_before(catalog, stack, part, FRAME_USER);
}
