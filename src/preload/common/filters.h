/* Keeping the probe from making a system call for which a seccomp filter would kill the program. */
#pragma once

#include <stdbool.h>

/* Asked before each ring is opened, as a program may add a filter and then fork. */
bool filters_allow_ring(void);
