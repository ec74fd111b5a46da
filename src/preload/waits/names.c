#include "preload/waits/names.h"

#include <string.h>

#include "preload/waits/lanes.h"

void names_new_thread(const pthread_t *thread)
{
	const struct python *python = lanes_ring() ? waits->python : NULL;
	struct wait_lane *lane;
	char name[CPY_NAME_MAX];

	if (!python || !python->free_threaded || !python->cpy.layout || !lanes_own_state())
		return;
	/* While a thread has a current state, CPython frees no dictionary that it may be reading.
	 */
	uintptr_t state = (uintptr_t)python->current_state();
	if (!state || !cpy_starting_thread_name(&python->cpy, state, name) ||
	    !(lane = lane_of_caller()))
		return;
	struct wait_record record = { .kind = WAIT_NAME,
		                      .text_size = strlen(name),
		                      .number = thread_id(*thread),
		                      .time = ring_clock(settings.cycles) };
	lanes_note_birth(record.number);
	lane_put(lane, &record, name);
}
