#include "runtimes/cpython/awaited.h"

#include "runtimes/cpython/objects.h"

enum {
	STEPS_MAX = 8,
	/* Longer than any file or function in the table. */
	TAIL_BYTES = 48,
};

#define THREADING "/threading.py"
#define FUTURES "/concurrent/futures/_base.py"
#define SYNCHRONIZE "/multiprocessing/synchronize.py"
#define PROCESS_QUEUES "/multiprocessing/queues.py"
#define ANY_FILE ""
#define STEP(inner, file, function, outer, type)                                                   \
	{                                                                                          \
		CPY_AWAITS_##inner, CPY_AWAITS_##outer, file, function, type                       \
	}

/* The first row that fits applies. */
static const struct cpy_wait_step steps[] = {
	STEP(UNSEEN, THREADING, "wait", CONDITION, "Condition"),
	STEP(UNSEEN, THREADING, "__enter__", LOCK, NULL),
	STEP(UNSEEN, THREADING, "_acquire_restore", LOCK, NULL),
	STEP(UNSEEN, THREADING, "_wait_for_tstate_lock", END, "Thread"),
	STEP(UNSEEN, THREADING, "join", END, "Thread"),
	STEP(UNSEEN, THREADING, "_shutdown", END, NULL),
	STEP(UNSEEN, "importlib._bootstrap>", "acquire", IMPORT, "_ModuleLock"),
	STEP(UNSEEN, "/concurrent/futures/thread.py", "_worker", ITEM, NULL),
	/* These workers wait for their next job on a bare lock. */
	STEP(UNSEEN, "/trio/_core/_thread_cache.py", "_work", ITEM, NULL),
	STEP(UNSEEN, "/gevent/_threading.py", "acquire_with_timeout", ITEM, NULL),
	STEP(UNSEEN, "/gevent/_threading.py", "wait", ITEM, NULL),
	STEP(UNSEEN, SYNCHRONIZE, "__enter__", LOCK, NULL),
	STEP(UNSEEN, SYNCHRONIZE, "wait", CONDITION, "Condition"),
	STEP(UNSEEN, PROCESS_QUEUES, "put", ROOM, "Queue"),
	/* Readers take turns at the pipe, so all but one of them wait for a lock. */
	STEP(UNSEEN, PROCESS_QUEUES, "get", ITEM, "Queue"),
	STEP(LOCK, PROCESS_QUEUES, "get", ITEM, "Queue"),

	STEP(CONDITION, THREADING, "wait_for", CONDITION, NULL),
	STEP(CONDITION, THREADING, "wait", EVENT, "Event"),
	STEP(CONDITION, THREADING, "acquire", SEMAPHORE, "Semaphore"),
	STEP(CONDITION, THREADING, "_enter", BARRIER, NULL),
	STEP(CONDITION, THREADING, "_wait", BARRIER, NULL),
	STEP(BARRIER, THREADING, "wait", BARRIER, "Barrier"),
	STEP(CONDITION, "/queue.py", "get", ITEM, "Queue"),
	STEP(CONDITION, "/queue.py", "put", ROOM, "Queue"),
	STEP(CONDITION, "/queue.py", "join", END, "Queue"),
	STEP(SEMAPHORE, "/queue.py", "get", ITEM, "SimpleQueue"),
	STEP(CONDITION, FUTURES, "result", FUTURE, "Future"),
	STEP(CONDITION, FUTURES, "exception", FUTURE, "Future"),
	STEP(EVENT, FUTURES, "wait", FUTURE, NULL),
	STEP(EVENT, FUTURES, "as_completed", FUTURE, NULL),
	STEP(CONDITION, SYNCHRONIZE, "wait_for", CONDITION, NULL),
	STEP(CONDITION, SYNCHRONIZE, "wait", EVENT, "Event"),
	STEP(CONDITION, PROCESS_QUEUES, "join", END, "JoinableQueue"),
	STEP(CONDITION, "/multiprocessing/pool.py", "next", FUTURE, "IMapIterator"),
	STEP(EVENT, "/multiprocessing/pool.py", "wait", FUTURE, "ApplyResult"),

	STEP(ITEM, "/sqlalchemy/pool/impl.py", "_do_get", POOL, "QueuePool"),
	STEP(ITEM, "/urllib3/connectionpool.py", "_get_conn", POOL, "HTTPConnectionPool"),
	STEP(ITEM, "/redis/connection.py", "get_connection", POOL, "BlockingConnectionPool"),
	STEP(CONDITION, "/psycopg_pool/pool.py", "wait", POOL, NULL),
	STEP(POOL, "/psycopg_pool/pool.py", "_getconn_unchecked", POOL, "ConnectionPool"),
	STEP(POOL, "/psycopg_pool/pool.py", "getconn", POOL, "ConnectionPool"),
	STEP(CONDITION, ANY_FILE, "_cond_wait", CONDITION, NULL),
	STEP(CONDITION, "/pool.py", "_get_conn", POOL, "Pool"),
	STEP(CONDITION, "/pymongo/pool.py", "_get_socket", POOL, "Pool"),
	STEP(CONDITION, "/dbutils/pooled_db.py", "_wait_lock", POOL, "PooledDB"),
	STEP(EVENT, "/httpcore/_synchronization.py", "wait", EVENT, NULL),
	STEP(EVENT, "/connection_pool.py", "wait_for_connection", POOL, NULL),
	STEP(POOL, "/connection_pool.py", "handle_request", POOL, "ConnectionPool"),
	/* A pool of the program's own, by the names that such methods have. */
	STEP(ITEM, ANY_FILE, "acquire", POOL, NULL),
	STEP(ITEM, ANY_FILE, "checkout", POOL, NULL),
	STEP(ITEM, ANY_FILE, "getconn", POOL, NULL),
	STEP(ITEM, ANY_FILE, "get_conn", POOL, NULL),
	STEP(ITEM, ANY_FILE, "get_connection", POOL, NULL),
};

const struct cpy_wait_step *cpy_wait_step(enum cpy_awaited inner, const char *file,
                                          const char *function)
{
	size_t length = strlen(file);
	for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++) {
		const struct cpy_wait_step *step = &steps[i];
		if (step->inner != inner || *step->function != *function ||
		    strcmp(step->function, function) != 0)
			continue;
		size_t end = strlen(step->file);
		if (end <= length && !strcmp(file + length - end, step->file))
			return step;
	}
	return NULL;
}

/* The last characters of a str, each cut to its low byte: enough to compare with the table. */
static void read_tail(struct memory *memory, uint64_t text, char tail[TAIL_BYTES])
{
	struct characters characters = characters_of(memory, text);
	size_t length = characters.length < TAIL_BYTES ? characters.length : TAIL_BYTES - 1;
	uint64_t first = characters.data + (characters.length - length) * characters.width;
	if (characters.width == 1)
		peek(memory, first, tail, length);
	for (size_t i = 0; characters.width > 1 && i < length; i++)
		tail[i] = (char)peek_byte(memory, first + i * characters.width);
	tail[length] = '\0';
}

const struct cpy_wait_step *cpy_frame_step(struct memory *memory, enum cpy_awaited inner,
                                           uint64_t frame)
{
	const struct cpy_layout *layout = memory->python.layout;
	uint64_t code = peek_reference(memory, frame + layout->frame_code);
	char file[TAIL_BYTES], function[TAIL_BYTES];
	read_tail(memory, peek_word(memory, code + layout->code_file), file);
	read_tail(memory, peek_word(memory, code + layout->code_name), function);
	return cpy_wait_step(inner, file, function);
}

uint64_t cpy_awaited_object(const struct cpy *python, uint64_t state)
{
	struct memory memory = { .python = *python };
	enum cpy_awaited awaited = CPY_AWAITS_UNSEEN;
	uint64_t object = 0, frame = innermost_frame(&memory, state);
	for (int i = 0; frame && i < STEPS_MAX; i++, frame = calling_frame(&memory, frame)) {
		const struct cpy_wait_step *step = cpy_frame_step(&memory, awaited, frame);
		if (!step)
			break;
		awaited = step->outer;
		if (step->type)
			object = cpy_first_argument(&memory, frame) ?: object;
	}
	return memory.failed ? 0 : object;
}

uint64_t cpy_locked_object(const struct cpy_layout *layout, uint64_t lock)
{
	return layout && layout->free_threaded && lock % 8 == OBJECT_MUTEX % 8 ? lock - OBJECT_MUTEX
	                                                                       : 0;
}

/*
 * A stopped thread parks on a field of its own state. The one that stops them parks on an event,
 * beside which it has put its state.
 */
enum cpy_world_part cpy_world_part(const struct cpy *python, uint64_t state, uint64_t lock)
{
	enum {
		PAGE_BYTES = 4096
	};
	struct memory memory = { .python = *python };
	uint64_t requester = lock + WORLD_EVENT_TO_REQUESTER;
	if (!python->layout || !python->layout->free_threaded || !state)
		return CPY_WORLD_NONE;
	if (lock == state + python->layout->state_status)
		return CPY_WORLD_STOPPED;
	/* Any other address may end its mapping. */
	bool readable = requester % 8 == 0 && requester / PAGE_BYTES == lock / PAGE_BYTES;
	return readable && peek_word(&memory, requester) == state ? CPY_WORLD_STOPPING
	                                                          : CPY_WORLD_NONE;
}
