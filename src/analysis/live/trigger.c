#include "analysis/live/trigger.h"

#include "base/units.h"

static uint64_t length(const struct span *span)
{
	return span->end - span->start;
}

void trigger_note(struct trigger *trigger, const struct span *wait, bool over)
{
	/* One trace is enough for a wait that outlasts it, and for the others stuck with it. */
	if (wait->start + trigger->keep / 2 <= trigger->fired)
		return;
	if (!trigger->pending) {
		trigger->pending = true;
		trigger->first_start = wait->start;
		trigger->worst = *wait;
	}
	trigger->first_start = MIN(trigger->first_start, wait->start);
	if (length(wait) >= length(&trigger->worst)) {
		trigger->worst = *wait;
		trigger->worst_is_over = over;
	}
}

bool trigger_fires(struct trigger *trigger, uint64_t now, bool last)
{
	uint64_t after = MIN(trigger->keep / 5, NS_PER_S);
	bool settled = trigger->worst_is_over && now >= trigger->worst.end + after;
	/* Any later, and what led up to the stall would be gone. */
	bool urgent = now >= trigger->first_start + trigger->keep / 2;

	if (!trigger->pending || !(settled || urgent || last))
		return false;
	trigger->pending = false;
	if (now >= trigger->rested)
		trigger->fired_ns = 0;
	if (trigger->rested <= now + (TRIGGER_BURST - 1) * trigger->cooldown)
		trigger->rested = MAX(trigger->rested, now) + trigger->cooldown;
	else if (length(&trigger->worst) < 2 * trigger->fired_ns)
		return false;
	trigger->fired = now;
	trigger->fired_ns = MAX(trigger->fired_ns, length(&trigger->worst));
	return true;
}
