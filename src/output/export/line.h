/* Building a line of text without printf, which would take most of an export's time. */
#pragma once

#include <stdint.h>
#include <string.h>

/* Each writes at `at`, which must have room, and returns the new end. */
static inline char *line_text(char *at, const char *text)
{
	return mempcpy(at, text, strlen(text));
}

static inline char *line_number(char *at, uint64_t number)
{
	char digits[20], *end = digits + sizeof(digits), *first = end;
	do
		*--first = '0' + number % 10;
	while (number /= 10);
	return mempcpy(at, first, end - first);
}
