/* Time by stack, for the viewer's three flame graphs. */
#pragma once

#include "analysis/analysis.h"
#include "output/view/names.h"

struct flames;

struct flames *flames_create(const struct catalog *catalog);
void flames_destroy(struct flames *flames);
void flames_add_spans(struct flames *flames, const struct span *spans, size_t count);

/* A list of the `Flames` of viewer/model.js. */
json_t *flames_json(const struct flames *flames, const struct analysis *analysis,
                    struct names *names);
