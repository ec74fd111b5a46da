/* What this machine and a target let treadle do, found by trying it. The target is not touched. */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum verdict {
	VERDICT_OK,
	VERDICT_LIMITED, /* treadle works, and sees or does less */
	VERDICT_BROKEN,
};

struct check {
	const char *name;
	enum verdict verdict;
	char *text; /* when not OK, with the cause and the remedy */
};

/* An empty array of checks, which the others add to. */
GArray *checkup_create(void);
G_GNUC_PRINTF(4, 5)
void checkup_add(GArray *checks, const char *name, enum verdict verdict, const char *format, ...);

void checkup_machine(GArray *checks);
void checkup_program(GArray *checks, const char *path);
bool checkup_process(GArray *checks, int pid, GError **error);
