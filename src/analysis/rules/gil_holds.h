/* What the rules about the GIL agree on: which holds and waits are too long, and whom to name. */
#pragma once

#include "analysis/rules/family.h"

#define STARVED_WAIT (50 * NS_PER_MS)

uint64_t switch_interval_ns(const struct analysis *analysis, uint32_t gil);
/* The holder's own code kept others waiting too long. */
bool hold_is_long(const struct analysis *analysis, const struct hold_account *account);
/* It was no longer than the switch interval allows. */
bool hold_is_by_interval(const struct analysis *analysis, const struct hold_account *account);
bool hold_is_gc_pause(const struct hold_account *account);
/* How long a thread must be shut out to be starved. */
uint64_t starved_wait_ns(const struct analysis *analysis, uint32_t gil);
/* It was that long, and was spent mostly on holds that their holder took straight back. */
bool wait_is_starved(const struct analysis *analysis, const struct span *wait);

/* The part of a site's waiting that a finding of long holds or pauses there already explains. */
uint64_t explained_wait_ns(const struct analysis *analysis, struct blame site);
/* The site that caused most waiting for a GIL. */
struct blame busiest_site(const struct analysis *analysis, uint32_t gil);
/* The longest wait for a GIL that reaches into that time; blank when none was kept. */
struct stall longest_stall(const struct analysis *analysis, uint32_t gil, struct window when);

/* The fair policy and what it `gains`, unless it is on, and what to do `otherwise`. */
char *advise_fair_policy(const struct analysis *analysis, uint32_t site, const char *gain,
                         const char *otherwise);
