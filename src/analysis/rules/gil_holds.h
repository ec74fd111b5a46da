/* What the rules about the GIL agree on: which holds are too long, and which line is busiest. */
#pragma once

#include "analysis/rules/family.h"

uint64_t switch_interval_ns(const struct analysis *analysis, uint32_t gil);
/* The holder's own code kept others waiting too long. */
bool hold_is_long(const struct analysis *analysis, const struct hold_account *account);
/* It was no longer than the switch interval allows. */
bool hold_is_by_interval(const struct analysis *analysis, const struct hold_account *account);
bool hold_is_gc_pause(const struct hold_account *account);

/* The site that caused most waiting by ordinary holds: long ones have their own finding. */
struct blame busiest_site(const struct analysis *analysis, uint32_t gil, uint32_t except_thread);
