/* Time as users write and read it. Inside treadle every time is in nanoseconds. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)

/* Returned by value, so that `format_duration(ns).text` can be an argument of printf. */
struct label {
	char text[32];
};

/* CLOCK_MONOTONIC. */
uint64_t monotonic_ns(void);
/* The CPU time that the calling thread has used. */
uint64_t thread_cpu_ns(void);

/* Reads "500us", "1.5 s", "5m" and the like. A bare number is seconds. */
bool parse_duration(const char *text, uint64_t *ns, GError **error);

/* Three significant digits: "870 ns", "25.1 ms", "2.00 s". */
struct label format_duration(uint64_t ns);
/* "1,234,567" */
struct label format_count(uint64_t count);
/* "0%", "<1%", "42%": never "0%" or "100%" unless it is exactly that. */
struct label format_share(uint64_t part, uint64_t whole);
