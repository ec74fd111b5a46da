/* Choosing threads by name, for --threads. */
#pragma once

#include <pthread.h>

#include "wire/bind.h"

struct kernel_name {
	char text[BIND_NAME_MAX + 1];
};

/*
 * Binds a thread that the caller has just made, if its name is wanted. The result goes to
 * names_enter_thread() in that thread.
 */
struct kernel_name names_place_thread(pthread_t thread);
void names_enter_thread(struct kernel_name chosen_as);

/* 0 when the thread has ended. */
int names_tid_of(pthread_t thread);
