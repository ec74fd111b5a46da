/* What decides how many threads a process starts, where they run, and how they wait. */
#pragma once

/* The static name of a program that sets its command's CPUs, if `name` is one; else NULL. */
const char *settings_launcher(const char *name);

/* The `settings` of a process_entry. `launcher` may be NULL. The caller frees it. */
char *settings_read(int pid, const char *launcher);
