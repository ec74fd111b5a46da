/* The viewer as one HTML page that loads nothing from anywhere else. */
#pragma once

#include "output/view/timeline.h"

enum {
	PAGE_LIMIT = 20 * 1000 * 1000
};

/* The page that asks its server for data. */
GString *page_served(void);

/*
 * The page with a loaded timeline inside: summaries of everything, and as much detail as fits in
 * PAGE_LIMIT, the worst stalls' first. It coarsens the timeline's summary. NULL if nothing fits.
 */
GString *page_offline(struct timeline *timeline, GError **error);
