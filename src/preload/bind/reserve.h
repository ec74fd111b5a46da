/* --reserve inside the program. */
#pragma once

#include "wire/bind.h"

/* Moves every thread of a process that has no slot off the reserved CPUs. Changes errno. */
void reserve_clear_process(struct bind_table *table, int pid);
