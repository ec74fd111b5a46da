/*
 * Confining the fair policy's busy threads (wire/busy_threads.h) so that the program cannot tell.
 * Nothing is confined in a run that binds threads: there the user has chosen. Calls keep errno.
 */
#pragma once

/* Before the caller starts a thread or a process, which would inherit. Safe after a vfork. */
void busy_undo(void);
