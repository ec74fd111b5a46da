/* Lines of another process's source files, opened on the terms of linux/file_view.h. */
#pragma once

#include <stdint.h>

struct source_lines;

struct source_lines *source_lines_create(void);
void source_lines_destroy(struct source_lines *source_lines);

/* Notes a process's root, folder and rights now, for when it has ended before its files are read.
 */
void source_lines_watch(struct source_lines *source_lines, int pid);
void source_lines_forget(struct source_lines *source_lines, int pid);

/* The line as trimmed UTF-8, which the caller frees, or NULL. */
char *source_lines_get(struct source_lines *source_lines, int pid, const char *file, uint32_t line);
