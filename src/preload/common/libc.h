/*
 * What the preloaded libraries need to run under any C library. They are linked against none, so
 * their imports carry no symbol version, and they load under glibc from 2.17 on and under musl.
 */
#pragma once

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

#define HOOK __attribute__((visibility("default")))
/* In a hook: an address in the code that called it. */
#define CALLER ((uintptr_t)__builtin_return_address(0))
/* The other models may allocate on a thread's first use. */
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

/* The function that a hook stands in front of. */
#define NEXT(name)                                                                                 \
	({                                                                                         \
		static void *_Atomic found;                                                        \
		if (!(void *)found)                                                                \
			found = dlsym(RTLD_NEXT, #name);                                           \
		(__typeof__(&(name)))(void *)found;                                                \
	})

/* NULL under musl, which has no versions. */
void *glibc_dlvsym(void *, const char *, const char *) __asm__("dlvsym") __attribute__((weak));

/* As NEXT, for a function of which an old glibc's dlsym gives an older version than this one. */
static inline void *libc_next_version(const char *name, const char *version)
{
	void *current = glibc_dlvsym ? glibc_dlvsym(RTLD_NEXT, name, version) : NULL;
	return current ?: dlsym(RTLD_NEXT, name);
}

/* Either build may meet either library: a child inherits LD_PRELOAD, whatever it is linked with. */
static inline bool libc_is_glibc(void)
{
	return glibc_dlvsym;
}

/* The one type needed here in which the C libraries differ: on aarch64 musl's is smaller. */
union libc_mutex {
	long alignment;
#ifdef PRELOAD_FOR_MUSL
	char bytes[40];
#else
	char bytes[sizeof(pthread_mutex_t)];
#endif
};

static inline void restore_errno(const int *saved)
{
	errno = *saved;
}

/* Until the end of the scope. */
#define KEEP_ERRNO __attribute__((cleanup(restore_errno), unused)) const int saved_errno = errno

typedef void fork_handler(void);

/* glibc exports the first, and musl the second. */
int __register_atfork(fork_handler *, fork_handler *, fork_handler *, void *) __attribute__((weak));
int musl_atfork(fork_handler *, fork_handler *, fork_handler *) __asm__("pthread_atfork")
	__attribute__((weak));

static inline void libc_at_fork(fork_handler *before, fork_handler *parent, fork_handler *child)
{
	if (__register_atfork)
		__register_atfork(before, parent, child, NULL);
	else
		musl_atfork(before, parent, child);
}
