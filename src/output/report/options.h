/* What the user asked the text report to show. */
#pragma once

#include <stdbool.h>

struct report_options {
	bool all;    /* every thread, site and stall, not just the first few */
	bool stacks; /* under each stall and site */
};
