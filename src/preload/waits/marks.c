/* The probe's end of wire/mark.h. */
#include <string.h>
#include <unistd.h>

#include "preload/common/libc.h"
#include "preload/waits/turns.h"
#include "wire/mark.h"

/* Cuts at a character. */
static size_t name_size(const char *name)
{
	size_t size = strnlen(name, MARK_NAME_MAX);

	while (size && (name[size] & 0xc0) == 0x80)
		size--;
	return size;
}

/* A Python opens the ring as it starts. In any other program, one thread tries once. */
static struct wait_ring *open_without_python(void)
{
	static const struct python none;
	static int tried_in;

	real_need();
	if (!settings.record || (waits && waits->memory))
		return NULL;
	int pid = getpid();
	if (__atomic_exchange_n(&tried_in, pid, __ATOMIC_RELAXED) != pid)
		lanes_open(&none);
	return lanes_ring();
}

HOOK bool treadle_probe_mark(const struct mark *mark)
{
	struct wait_ring *ring = lanes_ring() ?: open_without_python();

	if (!ring || __atomic_load_n(&ring->stop, __ATOMIC_RELAXED))
		return false;
	if (mark->action == MARK_ASK)
		return true;

	struct wait_lane *lane =
		lane_of_caller() ?: lane_find(ring, thread_id(pthread_self()), true);
	struct wait_record record = {
		.kind = mark->action == MARK_BEGIN ? WAIT_MARK_BEGIN : WAIT_MARK_END,
		.text_size = mark->name ? name_size(mark->name) : 0,
		.number = mark->in_task,
		.time = ring_clock(settings.cycles),
		.address = (uintptr_t)mark->span,
		.lock = (uintptr_t)mark->task,
		.object = mark->task ? *mark->task : 0,
	};
	if (!lane)
		return false;
	/* A task that awaits must not seem to go on in the next turn, so that gets its own record.
	 */
	lane->turns.fd = -1;
	return lane_put_paired(lane, &record, mark->name);
}
