/*
 * Lines of another process's source files. The process names the file, so it is opened under that
 * process's root with that process's user, groups and capabilities, and only if it is regular.
 */
#pragma once

#include <stdint.h>

struct sources;

struct sources *sources_create(void);
void sources_destroy(struct sources *sources);

/* Notes a process's root, folder and rights now, for when it has ended before its files are read.
 */
void sources_watch(struct sources *sources, int pid);
void sources_forget(struct sources *sources, int pid);

/* The line as trimmed UTF-8, which the caller frees, or NULL. */
char *sources_line(struct sources *sources, int pid, const char *file, uint32_t line);

/* Opens any regular file of a living process on the same terms, for reading; -1 when it cannot. */
int source_open(int pid, const char *absolute_path);
