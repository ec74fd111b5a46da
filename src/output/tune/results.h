/* What `tune` found, for people and for scripts. `key` is NULL when wall time was measured. */
#pragma once

#include <jansson.h>

#include "output/text/terminal.h"
#include "tune/search.h"

void search_print(const struct search *search, const char *key, char **command,
                  const struct terminal *terminal);
json_t *search_json(const struct search *search, const char *key, char **command);

/* The entrant's options as one string, or "(default)". */
char *candidate_label(const struct candidate *candidate);
/* A measured value, with its unit if it is a time. */
char *search_value_text(double value, const char *key);
