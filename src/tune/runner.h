/* One run of a command for `tune`: out of sight, within a time limit, and leaving nothing running.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct run_result {
	int wait_status;
	uint64_t ns;
	bool timed_out, interrupted;
	char *json_line;  /* the last line of its output that looks like a JSON object, or NULL */
	char *last_words; /* the end of its standard error */
};

/*
 * Standard input is the caller's if that is a file, read from the same place each time, and
 * otherwise empty. Standard output is read only if `wants_json`.
 */
bool runner_run(char **argv, bool wants_json, uint64_t limit_ns, struct run_result *run_result,
                GError **error);
void run_result_deinit(struct run_result *run_result);
