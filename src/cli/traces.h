/* What the commands that read a trace share. */
#pragma once

#include "analysis/replay.h"

/* --from and --to. */
extern const GOptionEntry window_options[];
/* --span. */
extern const GOptionEntry span_options[];
/* Its value, or NULL. */
const char *cli_span_pattern(void);

/* A *.treadle in the working folder: the newest for an `age` of 0, and so on. NULL past them. */
const char *cli_recent_trace(size_t age);
/* The one operand, or else the newest trace. Exits with status 2 when there is none, or more. */
const char *cli_trace_path(char **operands);

/* The window that the options give, in ticks for a gil-log. Exits with status 2 on a bad one. */
struct window cli_window(const struct trace *trace);

/* As choose_marks(), or NULL without --span. Fails when that matches no span. */
bool cli_choose_spans(struct trace *trace, const char *path, struct window *window,
                      GHashTable **chosen, GError **error);

/* Fails when a --thread pattern, which may be NULL, matches no thread. */
bool cli_check_threads(const struct trace *trace, const char *path, const char *pattern,
                       GError **error);
