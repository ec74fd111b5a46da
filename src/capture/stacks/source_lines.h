/*
 * Lines of another process's source files. The process names the file, so it is opened under that
 * process's root with that process's user, groups and capabilities, and only if it is regular.
 */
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

/* Opens any regular file of a living process on the same terms, for reading; -1 when it cannot. */
int source_open(int pid, const char *absolute_path);
