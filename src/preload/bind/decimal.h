/* Reading numbers without strtoull, whose symbol is newer than old C libraries. */
#pragma once

#include <stdint.h>

/* Steps over the digits, and over a ':' after them. */
static inline uint64_t decimal_read(const char **at)
{
	uint64_t number = 0;

	for (; **at >= '0' && **at <= '9'; ++*at)
		number = number * 10 + (**at - '0');
	*at += **at == ':';
	return number;
}
