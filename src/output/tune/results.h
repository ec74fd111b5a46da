/* What `tune` found, for people and for scripts. */
#pragma once

#include <jansson.h>

#include "output/text/terminal.h"
#include "tune/figure.h"

void search_print(const struct search *search, const struct measure *measure,
                  const struct terminal *terminal);
json_t *search_json(const struct search *search, const struct measure *measure);

/* A candidate's options and parameters as one string, or "(default)". */
char *candidate_label(const struct candidate *candidate);
/* A measured value, with its unit if `key` is NULL, as it is for a time. */
char *search_value_text(double value, const char *key);
