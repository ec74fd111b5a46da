/* glibc 2.34 gave these new versions. Asking for the first lets a guest load on 2.17. */
#pragma once

#include <limits.h>

#if defined(__GLIBC__) && defined(__x86_64__)
#define FIRST_VERSION(name) __asm__(".symver " #name "," #name "@GLIBC_2.2.5")
#elif defined(__GLIBC__) && defined(__aarch64__)
#define FIRST_VERSION(name) __asm__(".symver " #name "," #name "@GLIBC_2.17")
#else
#define FIRST_VERSION(name)
#endif

FIRST_VERSION(dlsym);
FIRST_VERSION(dlvsym);
FIRST_VERSION(pthread_mutex_trylock);
