/* Every thread's last state and stack; docs/dump.md describes both forms. */
#pragma once

#include "analysis/figures.h"
#include "output/text/terminal.h"

/* The list of threads. */
json_t *dump_threads_json(const struct analysis *analysis);

/* Threads with the same state and stack share a paragraph. Those that are held up come first. */
void dump_threads_text(const struct terminal *terminal, const struct analysis *analysis);
/* The first few of those groups, each in a sentence with its line and no stack. */
void dump_threads_briefly(const struct terminal *terminal, const struct analysis *analysis);

/* The same for an array of async_task. */
json_t *dump_tasks_json(const struct catalog *catalog, const GArray *tasks);
void dump_tasks_text(const struct terminal *terminal, const struct catalog *catalog,
                     const GArray *tasks);

/* A frame a line, with the source of the user's own. */
void dump_stack_text(const struct terminal *terminal, const struct catalog *catalog,
                     uint32_t stack);
