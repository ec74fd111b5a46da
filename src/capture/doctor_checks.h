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
GArray *doctor_checks_create(void);
G_GNUC_PRINTF(4, 5)
void doctor_checks_add(GArray *checks, const char *name, enum verdict verdict, const char *format,
                       ...);

void doctor_checks_machine(GArray *checks);
void doctor_checks_program(GArray *checks, const char *path);
bool doctor_checks_process(GArray *checks, int pid, GError **error);
