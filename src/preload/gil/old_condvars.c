/*
 * On x86-64, glibc still has the condition variables of 2002 beside today's, under the same names.
 * A binary that asks for those, or names no version, would crash in a mixture of the two. So the
 * hooks have today's version (versions.map), and such a binary's calls pass through here.
 */
#include <pthread.h>

#include "preload/common/libc.h"

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define PASS_TO_OLD(name, parameters, arguments)                                                   \
	__asm__(".symver old_" #name ", " #name "@GLIBC_2.2.5");                                   \
	HOOK int old_##name parameters;                                                            \
	int old_##name parameters                                                                  \
	{                                                                                          \
		static void *_Atomic old;                                                          \
		if (!(void *)old)                                                                  \
			old = glibc_dlvsym(RTLD_NEXT, #name, "GLIBC_2.2.5");                       \
		return ((__typeof__(&name))(void *)old)arguments;                                  \
	}

// clang-format off
PASS_TO_OLD(pthread_cond_init, (pthread_cond_t *cond, const pthread_condattr_t *attributes),
            (cond, attributes))
PASS_TO_OLD(pthread_cond_signal, (pthread_cond_t *cond), (cond))
PASS_TO_OLD(pthread_cond_wait, (pthread_cond_t *cond, pthread_mutex_t *mutex), (cond, mutex))
PASS_TO_OLD(pthread_cond_timedwait,
            (pthread_cond_t *cond, pthread_mutex_t *mutex, const struct timespec *deadline),
            (cond, mutex, deadline))
// clang-format on
/* NOLINTEND(bugprone-macro-parentheses) */
