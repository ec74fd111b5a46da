#include "analysis/live/hang_alarm.h"

#include "base/units.h"

/* A wait that was merely slow may become stuck later, so it is looked into again, ever less often.
 */
#define RECHECK_MAX (60 * NS_PER_S)

/* Something that has been waited for too long. `sum` has the present waits. */
struct suspect {
	struct sum sum;
	uint64_t deadlocked; /* of those waits */
	uint64_t next_check;
	bool cycle_checked, is_told, is_stuck;
};

void hang_alarm_init(struct hang_alarm *alarm, const struct catalog *catalog, uint64_t patience,
                     uint64_t memory)
{
	*alarm = (struct hang_alarm){
		.catalog = catalog,
		.patience = patience,
		.memory = memory,
		.suspects = sums_create(sizeof(struct suspect)),
		.told = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
	};
}

void hang_alarm_deinit(struct hang_alarm *alarm)
{
	sums_destroy(alarm->suspects);
	g_hash_table_unref(alarm->told);
}

void hang_alarm_note(struct hang_alarm *alarm, const struct span *wait)
{
	uint64_t length = wait->end - wait->start;
	bool can_stick =
		wait->state == STATE_LOCK ||
		catalog_resource(alarm->catalog, wait->resource)->kind == RESOURCE_FULL_QUEUE;
	bool deadlocked = wait->flags & SPAN_DEADLOCKED;

	if (!deadlocked && (wait->flags & SPAN_IDLE || !can_stick || length < alarm->patience))
		return;

	struct suspect *suspect = sums_at(alarm->suspects, SUM_KEY(wait->resource));
	sum_add(&suspect->sum, length);
	suspect->deadlocked += deadlocked;
}

static bool needs_check(const struct hang_alarm *alarm, struct suspect *suspect, uint64_t now)
{
	if (suspect->deadlocked) {
		bool is_new = !suspect->cycle_checked;
		suspect->cycle_checked = true;
		return is_new;
	}
	if (suspect->is_stuck || now < MAX(suspect->next_check, alarm->rested))
		return false;
	suspect->next_check = now + MIN(suspect->sum.largest, RECHECK_MAX);
	return true;
}

bool hang_alarm_is_due(struct hang_alarm *alarm, uint64_t now)
{
	g_autoptr(GPtrArray) suspects = sums_ranked(alarm->suspects);
	bool due = false;

	alarm->deadlocked = alarm->stuck = 0;
	for (guint i = 0; i < suspects->len; i++) {
		struct suspect *suspect = suspects->pdata[i];
		if (!suspect->sum.count) {
			sums_remove(alarm->suspects, suspect->sum.key);
			continue;
		}
		due |= needs_check(alarm, suspect, now);
		alarm->deadlocked += suspect->deadlocked;
		alarm->stuck += suspect->is_stuck ? suspect->sum.count - suspect->deadlocked : 0;
		suspect->sum = (struct sum){ .key = suspect->sum.key };
		suspect->deadlocked = 0;
	}
	if (due)
		alarm->rested = now + alarm->patience;
	return due;
}

static gboolean is_older(gpointer key, gpointer found, gpointer time)
{
	return *(uint64_t *)found < *(uint64_t *)time;
}

bool hang_alarm_judge(struct hang_alarm *alarm, const struct catalog *catalog,
                      const struct finding *finding, uint64_t now)
{
	struct suspect *suspect = sums_find(alarm->suspects, SUM_KEY(finding->resource));
	bool is_deadlock = g_str_equal(finding->kind, "deadlock");

	if (!finding->is_hang || (!is_deadlock && !suspect) || (suspect && suspect->is_told))
		return false;
	if (suspect) {
		suspect->is_told = true;
		suspect->is_stuck = !is_deadlock;
	}

	g_autofree char *place = catalog_place(catalog, catalog_site(catalog, finding->stack));
	char *key = g_strdup_printf("%s %u %s", finding->kind,
	                            catalog_thread(catalog, finding->thread)->process, place);
	g_hash_table_foreach_remove(alarm->told, is_older,
	                            &(uint64_t){ now - MIN(now, alarm->memory) });
	return g_hash_table_replace(alarm->told, key, g_memdup2(&now, sizeof(now)));
}

bool hang_alarm_covers(const struct hang_alarm *alarm, const struct span *wait)
{
	const struct suspect *suspect = sums_find(alarm->suspects, SUM_KEY(wait->resource));

	return wait->flags & SPAN_DEADLOCKED || (suspect && suspect->is_stuck);
}
