#include "analysis/tracker/history.h"

#include <glib.h>

enum {
	ENTRIES_MAX = 128
};

struct history_entry {
	struct window when;
	struct cause cause;
};

static bool are_alike(const struct cause *a, const struct cause *b)
{
	return a->site == b->site && a->culprit_site == b->culprit_site &&
	       a->culprit_state == b->culprit_state;
}

void causes_add(struct causes *causes, const struct cause *cause)
{
	int at = 0, least = 0;

	if (!cause->ns)
		return;
	for (; at < MIN(causes->count, CAUSES_MAX) && !are_alike(&causes->largest[at], cause); at++)
		if (causes->largest[at].ns < causes->largest[least].ns)
			least = at;

	uint64_t sum = cause->ns;
	if (at < MIN(causes->count, CAUSES_MAX)) {
		sum += causes->largest[at].ns;
	} else if (at < CAUSES_MAX) {
		causes->longest_piece[causes->count++] = 0;
	} else if (sum > causes->largest[least].ns) {
		at = least;
		causes->longest_piece[at] = 0;
	} else {
		return;
	}
	if (cause->ns > causes->longest_piece[at]) {
		causes->longest_piece[at] = cause->ns;
		causes->largest[at] = *cause;
	}
	causes->largest[at].ns = sum;
}

const struct cause *causes_largest(const struct causes *causes)
{
	const struct cause *largest = NULL;

	for (const struct cause *each = causes->largest; each < causes->largest + causes->count;
	     each++)
		if (!largest || each->ns > largest->ns)
			largest = each;
	return largest;
}

void history_deinit(struct history *history)
{
	g_free(history->entries);
	*history = (struct history){ 0 };
}

/* Of two different causes, only the larger is remembered. */
static void absorb(struct history_entry *entry, const struct history_entry *next)
{
	uint64_t ns = are_alike(&entry->cause, &next->cause) ? entry->cause.ns + next->cause.ns
	                                                     : MAX(entry->cause.ns, next->cause.ns);

	if (next->cause.ns > entry->cause.ns)
		entry->cause = next->cause;
	entry->cause.ns = ns;
	entry->when.to = MAX(entry->when.to, next->when.to);
}

/* Joins neighbours that together are shorter than `share` of their age. */
static void coarsen(struct history *history, uint64_t now, double share)
{
	struct history_entry *kept = history->entries;

	for (struct history_entry *next = kept + 1; next < history->entries + history->count;
	     next++) {
		if (next->when.to - kept->when.from <= share * (now - next->when.to + 1))
			absorb(kept, next);
		else
			*++kept = *next;
	}
	history->count = kept + 1 - history->entries;
}

void history_add(struct history *history, struct window when, const struct cause *cause)
{
	struct history_entry entry = { when, *cause };
	struct history_entry *last = history->count ? &history->entries[history->count - 1] : NULL;

	entry.when.from = MAX(when.from, last ? last->when.to : 0);
	if (entry.when.from >= when.to || !cause->ns)
		return;
	if (last && last->when.to == entry.when.from && last->cause.thread == cause->thread &&
	    last->cause.resource == cause->resource && are_alike(&last->cause, cause)) {
		absorb(last, &entry);
		return;
	}
	if (history->count == ENTRIES_MAX)
		for (int sixteenths = 2; history->count > ENTRIES_MAX * 3 / 4; sixteenths *= 2)
			coarsen(history, when.to, sixteenths / 16.0);
	if (history->count == history->capacity) {
		history->capacity = MAX(2 * history->capacity, 4);
		history->entries =
			g_renew(struct history_entry, history->entries, history->capacity);
	}
	history->entries[history->count++] = entry;
}

void history_causes(const struct history *history, struct window when, uint32_t ignored,
                    struct causes *causes)
{
	for (uint32_t i = history->count; i-- && history->entries[i].when.to > when.from;) {
		const struct history_entry *entry = &history->entries[i];
		uint64_t from = MAX(entry->when.from, when.from), to = MIN(entry->when.to, when.to);
		struct cause cause = entry->cause;

		if (from >= to || (ignored && cause.resource == ignored))
			continue;
		cause.ns *= (double)(to - from) / (entry->when.to - entry->when.from);
		causes_add(causes, &cause);
	}
}
