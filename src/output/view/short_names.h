/* Shortening names so that they can still be told apart. */
#pragma once

#include <glib.h>

/*
 * Replaces each string of `names`, which it frees, by a printable one of at most `columns`. The
 * words that most long names share go first: "com.example.Consumer-orders-12" among its like
 * becomes "…Consumer-orders-12".
 */
void shorten_names(GPtrArray *names, size_t columns);
