/* Without a GIL, a thread may end before anybody has had a safe moment to read its name. */
#pragma once

#include <pthread.h>

#pragma GCC visibility push(hidden)

/* After pthread_create. `*thread` is read only for Python's own; another may be freed already. */
void names_new_thread(const pthread_t *thread);

#pragma GCC visibility pop
