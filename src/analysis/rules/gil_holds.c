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

static uint64_t long_holds_at(const struct analysis *analysis, uint32_t site)
{
	for (guint i = 0; i < analysis->findings->len; i++) {
		const struct finding *finding =
			&g_array_index(analysis->findings, struct finding, i);
		if (g_str_equal(finding->kind, "long-hold") &&
		    catalog_site(analysis->catalog, finding->stack) == site)
			return finding->cost_ns;
	}
	return 0;
}

struct blame busiest_site(const struct analysis *analysis, uint32_t gil, uint32_t except_thread)
{
	g_autoptr(GArray) sites = blame_sites(analysis, gil, except_thread);

	for (guint i = 0; i < sites->len; i++) {
		struct blame blame = g_array_index(sites, struct blame, i);
		if (long_holds_at(analysis, blame.site) <= blame.wait_ns / 4 || i + 1 == sites->len)
			return blame;
	}
	return (struct blame){ 0 };
}
