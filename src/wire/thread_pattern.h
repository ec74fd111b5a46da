/* What a pattern for threads' names means, to every command and to the library that binds. */
#pragma once

#include <fnmatch.h>
#include <stdbool.h>
#include <stddef.h>

/* With only * and ? special, and ? taking one UTF-8 character in any locale. */
static inline bool thread_pattern_spells(const char *pattern, const char *name)
{
	const char *after_star = NULL, *star_end = NULL;

	while (*name) {
		if (*pattern == '*') {
			after_star = ++pattern;
			star_end = name;
		} else if (*pattern == '?') {
			pattern++;
			do
				name++;
			while ((*name & 0xc0) == 0x80);
		} else if (*pattern == *name) {
			pattern++;
			name++;
		} else if (after_star) {
			pattern = after_star;
			do
				name = ++star_end;
			while ((*name & 0xc0) == 0x80);
		} else {
			return false;
		}
	}
	while (*pattern == '*')
		pattern++;
	return !*pattern;
}

/* A shell's glob for the whole name. Brackets also stand for themselves, as in "worker[1]". */
static inline bool thread_pattern_matches(const char *pattern, const char *name)
{
	return thread_pattern_spells(pattern, name) || !fnmatch(pattern, name, 0);
}
