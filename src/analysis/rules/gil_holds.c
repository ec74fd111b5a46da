#include "analysis/rules/gil_holds.h"

#include "analysis/blame.h"

#define LONG_HOLD (20 * NS_PER_MS)
#define LONG_INTERVAL_HOLD (50 * NS_PER_MS)
#define LONG_UNKNOWN_HOLD (100 * NS_PER_MS)
#define GC_PAUSE (10 * NS_PER_MS)

uint64_t switch_interval_ns(const struct analysis *analysis, uint32_t gil)
{
	return GIL_FIGURES(gil)->interval_us * NS_PER_US;
}

static uint64_t own_ns(const struct hold_account *account)
{
	uint64_t waited = account->hold.weight;
	return waited - MIN(waited, account->preempted_ns + account->collect_ns);
}

/* A waiter's timer restarts when the holder changes, so two intervals are ordinary. */
bool hold_is_by_interval(const struct analysis *analysis, const struct hold_account *account)
{
	return own_ns(account) < switch_interval_ns(analysis, account->hold.resource) * 5 / 2;
}

bool hold_is_long(const struct analysis *analysis, const struct hold_account *account)
{
	const struct span *hold = &account->hold;
	/* With no stack it is mostly an interpreter's exit, which daemon threads wait out. */
	bool unknown =
		!hold->stack &&
		!(catalog_resource(analysis->catalog, hold->resource)->flags & GIL_NO_STACKS);
	uint64_t limit = unknown                                  ? LONG_UNKNOWN_HOLD
	                 : hold_is_by_interval(analysis, account) ? LONG_INTERVAL_HOLD
	                                                          : LONG_HOLD;

	/* The collector is seen only now and then, so it may account for more than was seen. */
	return own_ns(account) >= limit && account->collect_ns < hold->weight / 2;
}

bool hold_is_gc_pause(const struct hold_account *account)
{
	return account->collect_ns >= GC_PAUSE &&
	       account->hold.weight >= GC_PAUSE + account->preempted_ns;
}

uint64_t starved_wait_ns(const struct analysis *analysis, uint32_t gil)
{
	return MAX(STARVED_WAIT, 4 * switch_interval_ns(analysis, gil));
}

bool wait_is_starved(const struct analysis *analysis, const struct span *wait)
{
	return wait->flags & SPAN_RETAKEN &&
	       wait->end - wait->start >= starved_wait_ns(analysis, wait->resource);
}

uint64_t explained_wait_ns(const struct analysis *analysis, struct blame site)
{
	const struct finding *finding = find_finding(analysis, "long-hold", site.site)
	                                        ?: find_finding(analysis, "gc-pause", site.site);

	if (!finding || !site.held_ns)
		return 0;
	/* A finding's cost counts a hold once, and a site's waiting counts each of its waiters. */
	return (double)site.wait_ns * MIN(finding->cost_ns, site.held_ns) / site.held_ns;
}

struct blame busiest_site(const struct analysis *analysis, uint32_t gil)
{
	g_autoptr(GArray) sites = blame_sites(analysis, gil, 0);

	return sites->len ? g_array_index(sites, struct blame, 0) : (struct blame){ 0 };
}

struct stall longest_stall(const struct analysis *analysis, uint32_t gil, struct window when)
{
	for (guint i = 0; i < analysis->stalls->len; i++) {
		struct stall stall = g_array_index(analysis->stalls, struct stall, i);
		if (stall.gil == gil && stall.start < when.to &&
		    stall.start + stall.wait_ns > when.from)
			return stall;
	}
	return (struct stall){ 0 };
}

char *advise_fair_policy(const struct analysis *analysis, uint32_t site, const char *gain,
                         const char *otherwise)
{
	const char *rest = find_finding(analysis, "long-hold", site)
	                           ? " That leaves the few long holds on the same line, which have "
	                             "their own remedy."
	                           : "";

	if (json_object_get(catalog_facts(analysis->catalog), "gil_policy"))
		return g_strdup_printf("The fair policy is on already, so %s.%s", otherwise, rest);
	return g_strdup_printf("Start it with 'treadle run --gil fair', which %s, or %s.%s", gain,
	                       otherwise, rest);
}
