/* What `tune` found, for people and for scripts. `key` is NULL when wall time was measured. */
#pragma once

#include <jansson.h>

#include "tune/search.h"
#include "output/text/terminal.h"

void race_print(const struct race *race, const char *key, char **command, const struct page *page);
json_t *race_json(const struct race *race, const char *key, char **command);

/* The entrant's options as one string, or "(default)". */
char *entrant_label(const struct entrant *entrant);
/* A measured value, with its unit if it is a time. */
char *race_value_text(double value, const char *key);
