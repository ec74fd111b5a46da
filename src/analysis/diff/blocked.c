#include "analysis/diff/blocked.h"

struct blocked *blocked_create(const struct catalog *catalog)
{
	struct blocked *blocked = g_new0(struct blocked, 1);

	blocked->catalog = catalog;
	blocked->threads = id_array_new(struct blocked_time);
	blocked->culprits = sums_create(sizeof(struct sum));
	return blocked;
}

void blocked_destroy(struct blocked *blocked)
{
	g_array_unref(blocked->threads);
	histogram_deinit(&blocked->waits);
	sums_destroy(blocked->culprits);
	g_free(blocked);
}

static void add_wait(struct blocked *blocked, const struct span *wait)
{
	uint64_t length = wait->end - wait->start;

	id_array_at(blocked->threads, struct blocked_time, wait->thread)->ns[wait->state] += length;
	if (wait->state == STATE_LOCK || wait->state == STATE_WORLD)
		histogram_add(&blocked->waits, length);
	else if (wait->state != STATE_SIGNAL)
		return;

	uint32_t site =
		catalog_site_memo(blocked->catalog, &blocked->sites, span_culprit_stack(wait));
	sum_add(sums_at(blocked->culprits, SUM_KEY(site)), length);
}

void blocked_add(void *blocked, const struct span *spans, size_t count)
{
	for (const struct span *span = spans; span < spans + count; span++)
		if (span->kind == SPAN_BLOCKED && !(span->flags & (SPAN_IDLE | SPAN_INNER)))
			add_wait(blocked, span);
}
