/* The options that change how a program runs: its environment, and the GIL's interval and policy.
 */
#pragma once

#include "process/launch.h"

extern const GOptionEntry control_options[];

/* Puts them in the program's environment, with the probe if need be. Exits on a bad value. */
bool controls_apply(struct launch *launch, GError **error);
