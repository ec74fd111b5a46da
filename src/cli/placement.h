/* The options that bind a program's threads to CPUs, for every command that starts one. */
#pragma once

#include <jansson.h>

#include "capture/launch.h"

/* --bind, --try-bind and the placement options. */
extern const GOptionEntry bind_options[];

struct binding;

/*
 * Prepares a launch for the options given; `*binding` is NULL when there is nothing to bind. Adds
 * "binding" to `facts`, if given. Exits on a bad value.
 */
bool binding_create(struct launch *launch, json_t *facts, struct binding **binding, GError **error);
/* Called after launch_spawn(), and then every few milliseconds. Both take NULL. */
void binding_step(struct binding *binding, int pid);
/* Says so when nothing got bound. */
void binding_destroy(struct binding *binding);
