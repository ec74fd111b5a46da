/* Recording a running process and its descendants, present and future. */
#pragma once

#include "capture/session.h"

struct attach;

/* Gives each Python among them the probe. Nothing is loaded into any other program. */
struct attach *attach_create(int pid, struct session *session, struct catalog *catalog,
                             GError **error);
/* Puts every process's calls back. Destroy the session first. */
void attach_destroy(struct attach *attach);

/* After each step of the session: picks up new descendants. False once all have ended. */
bool attach_step(struct attach *attach);
