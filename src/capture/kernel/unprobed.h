/* Notes on watched processes that are plainly Pythons, yet report no GIL: why, and the remedy. */
#pragma once

#include "capture/kernel/tasks.h"

struct unprobed;

struct unprobed *unprobed_create(struct tasks *tasks);
void unprobed_destroy(struct unprobed *unprobed);

void unprobed_poll(struct unprobed *unprobed, uint64_t now, bool last);
