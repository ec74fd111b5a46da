/* The options that change how a program runs: the GIL's interval and policy. */
#pragma once

#include "process/launch.h"

extern const GOptionEntry gil_options[];

/* Whether any was given. */
bool gil_controls_given(void);
/* Puts the GIL options in the program's environment, with the probe. Exits on a bad value. */
bool gil_controls_apply(struct launch *launch, GError **error);
