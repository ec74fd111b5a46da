/* Staying alive under a seccomp filter that kills for some calls, as a hardened unit's does. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <sys/syscall.h>

/* Whether treadle would be killed for a system call. Each is tried once, with zeros, in a child. */
bool seccomp_kills(long number);

/* For a call that treadle can do without: it fails with EPERM where it would be fatal. */
#define UNLESS_FATAL(name, call) (seccomp_kills(SYS_##name) ? (errno = EPERM, -1) : (call))

/* The name of a fatal call among those with which a probe hands over its events; else NULL. */
const char *seccomp_probe_obstacle(void);
