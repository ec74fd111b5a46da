/* Phrases that findings share. */
#pragma once

#include "analysis/figures.h"
#include "base/units.h"

/* "app.py:9 in export (json.dumps(ROWS))". The caller frees it. */
char *describe_site(const struct analysis *analysis, uint32_t stack);
/* "once", "12 times" */
struct label format_times(uint64_t count);
/* What comes before the longest one's length: "once, for", "12 times, for up to". */
struct label format_times_for(uint64_t count);
