/* One run of a command for `tune`: out of sight, within a time limit, leaving nothing behind. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct run_request {
	char **argv;
	uint64_t limit_ns;
	bool wants_json; /* standard output is read only then */
	/* If set, it is called while the command runs: often at first, and then less often. */
	void (*observe)(int pid, void *context);
	void *context;
};

struct run_result {
	int wait_status;
	uint64_t ns;
	uint64_t cpu_ns; /* of the command and all its descendants */
	bool timed_out, interrupted;
	char *json_line;  /* the last line of its output that looks like a JSON object, or NULL */
	char *last_words; /* the end of its standard error */
};

/*
 * Standard input is the caller's if that is a file, read from the same place each time, and
 * otherwise empty.
 */
bool runner_run(const struct run_request *request, struct run_result *result, GError **error);
void run_result_deinit(struct run_result *result);
