#include "runtimes/cpython/pool_jobs.h"

#include "runtimes/cpython/objects.h"

/* From the end of an object's header. */
enum {
	DICT_USED = 0,
	LIMITER_WAIT_QUEUE = 16,
	/* A SimpleQueue is a list and a place in it up to 3.12, and a ring from 3.13. */
	QUEUE_LIST = 16,
	QUEUE_LIST_PLACE = 24,
	QUEUE_RING_GET = 16,
	QUEUE_RING_ITEMS = 24,
	QUEUE_RING_COUNT = 40,
};

enum {
	/* A worker's loop is called by Thread.run(), or is that method itself. */
	OUTER_FRAMES = 4,
	ARGUMENTS = 3,
	ENTRIES_MAX = 64,
	JOBS_MAX = 1 << 30,
};

static bool runs(struct memory *memory, uint64_t frame, const char *file, const char *function)
{
	const struct cpy_layout *layout = memory->python.layout;
	uint64_t code = peek_reference(memory, frame + layout->frame_code);

	return cpy_text_is(memory, peek_word(memory, code + layout->code_name), function,
	                   strlen(function)) &&
	       cpy_text_ends_with(memory, peek_word(memory, code + layout->code_file), file,
	                          strlen(file));
}

static uint64_t queue_among_arguments(struct memory *memory, uint64_t frame)
{
	for (int i = 0; i < ARGUMENTS; i++) {
		uint64_t argument =
			peek_slot(memory, frame + memory->python.layout->frame_locals + 8 * i);
		if (cpy_type_starts_with(memory, argument, WORD("SimpleQueue")))
			return argument;
	}
	return 0;
}

/* anyio keeps a dict of variables for each loop, and the limit on its threads is one of them. */
static uint64_t limiter_of_loop(struct memory *memory, uint64_t state, uint64_t frame)
{
	uint64_t module = cpy_module(memory, state, frame, WORD("anyio.lowlevel"));
	uint64_t by_loop = cpy_attribute(memory, module, WORD("_run_vars"));
	struct entries loops =
		cpy_dict_entries(memory, cpy_attribute(memory, by_loop, WORD("data")));
	uint64_t key;

	for (uint64_t i = 0; i < loops.count && i < ENTRIES_MAX; i++) {
		struct entries variables =
			cpy_dict_entries(memory, cpy_entry(memory, loops, i, &key));
		for (uint64_t j = 0; j < variables.count && j < ENTRIES_MAX; j++) {
			uint64_t value = cpy_entry(memory, variables, j, &key);
			if (cpy_type_starts_with(memory, value, WORD("CapacityLimiter")))
				return value;
		}
	}
	return 0;
}

struct cpy_pool_jobs cpy_find_pool_jobs(const struct cpy *python, uint64_t state)
{
	struct memory memory = { *python, false };
	uint64_t outer[OUTER_FRAMES] = { 0 }, frame = innermost_frame(&memory, state);
	struct cpy_pool_jobs found = { 0 };

	for (int depth = 0; frame && depth < CPY_FRAMES_MAX;
	     depth++, frame = calling_frame(&memory, frame))
		outer[depth % OUTER_FRAMES] = frame;
	for (int i = 0; i < OUTER_FRAMES && outer[i] && !found.object; i++) {
		if (runs(&memory, outer[i], "concurrent/futures/thread.py", "_worker"))
			found = (struct cpy_pool_jobs){ "ThreadPoolExecutor",
				                        queue_among_arguments(&memory, outer[i]),
				                        false };
		else if (runs(&memory, outer[i], "multiprocessing/pool.py", "worker"))
			found = (struct cpy_pool_jobs){ "ThreadPool",
				                        queue_among_arguments(&memory, outer[i]),
				                        false };
		else if (runs(&memory, outer[i], "anyio/_backends/_asyncio.py", "run"))
			found = (struct cpy_pool_jobs){ "AnyIO thread pool",
				                        limiter_of_loop(&memory, state, outer[i]),
				                        true };
	}
	return found.object && !memory.failed ? found : (struct cpy_pool_jobs){ 0 };
}

static uint64_t queue_length(struct memory *memory, uint64_t queue)
{
	uint64_t items, first, count;

	if (memory->python.layout->minor >= 13) {
		items = peek_body(memory, queue, QUEUE_RING_ITEMS);
		first = peek_body(memory, queue, QUEUE_RING_GET);
		count = peek_body(memory, queue, QUEUE_RING_COUNT);
	} else {
		uint64_t list = peek_body(memory, queue, QUEUE_LIST);
		items = peek_body(memory, list, LIST_ITEMS);
		first = peek_body(memory, queue, QUEUE_LIST_PLACE);
		count = peek_body(memory, list, OBJECT_SIZE) - first;
	}
	/* None is no job: it tells the workers to end. */
	return count && !cpy_type_starts_with(memory, peek_word(memory, items + 8 * first),
	                                      WORD("NoneType"))
	               ? count
	               : 0;
}

static uint64_t limiter_length(struct memory *memory, uint64_t limiter)
{
	/* Later releases keep it in the last of three __slots__. */
	uint64_t tasks = cpy_attribute(memory, limiter, WORD("_wait_queue"))
	                         ?: peek_body(memory, limiter, LIMITER_WAIT_QUEUE);

	return cpy_type_starts_with(memory, tasks, WORD("OrderedDict"))
	               ? peek_body(memory, tasks, DICT_USED)
	               : 0;
}

uint64_t cpy_count_pool_jobs(const struct cpy *python, const struct cpy_pool_jobs *jobs)
{
	struct memory memory = { *python, false };
	uint64_t length = (jobs->is_limiter ? limiter_length : queue_length)(&memory, jobs->object);

	return memory.failed || length > JOBS_MAX ? 0 : length;
}
