/* Counting, and the two ways of doing it before sys.monitoring. */
#include "preload/gil/ticks.h"

#include "preload/common/real.h"
#include "preload/gil/inspect.h"

enum {
	STATE_INTERPRETER = 16,
	/* The evaluator is this near the start of an interpreter, and every one is larger. */
	INTERPRETER_WORDS = 2048 / sizeof(void *),
	TRACE_CALL = 0,
};

/* The start of PyThreadState in 3.11. */
struct state_3_11 {
	void *links[3];
	int initialised, is_static, recursion[3];
	int tracing, tracing_what;
	uint8_t *use_tracing; /* the first field of the running C frame */
	void *profile, *trace;
};

/* 3.8 passes two arguments and 3.9 three; registers carry either through. */
typedef void *evaluator(void *, void *, void *);

static evaluator *stock_evaluator;
/* As of the latest take. These versions have one GIL. */
static uintptr_t counted_state;

static struct ring_header *own_header(void)
{
	const struct gil *gil = gil_held_by(thread_id(pthread_self()));
	return gil ? gil->ring.header : NULL;
}

void ticks_count(void)
{
	struct ring_header *header = own_header();

	/* Only the holder writes it. */
	if (header)
		__atomic_store_n(&header->ticks, header->ticks + 1, __ATOMIC_RELAXED);
}

void ticks_miss(void)
{
	struct ring_header *header = own_header();

	if (header)
		header->ticks_missed = true;
}

static void *count_and_evaluate(void *first, void *second, void *third)
{
	ticks_count();
	return stock_evaluator(first, second, third);
}

/* Returns whether ours was there already. */
static bool set_evaluator(const struct python *python, uintptr_t state)
{
	evaluator **words = *(evaluator ***)(state + STATE_INTERPRETER);
	static size_t slot;

	if (!stock_evaluator)
		stock_evaluator = python_symbol(python, "_PyEval_EvalFrameDefault");
	/* A second Python in the process has another. */
	if (!python_holds(python, (uintptr_t)stock_evaluator))
		return false;
	for (size_t i = 1; !slot && i < INTERPRETER_WORDS; i++)
		if (words[i] == stock_evaluator)
			slot = i;
	if (words[slot] == count_and_evaluate)
		return true;
	if (words[slot] == stock_evaluator)
		words[slot] = count_and_evaluate;
	return false;
}

static int count_call(void *object, void *frame, int event, void *argument)
{
	if (event == TRACE_CALL)
		ticks_count();
	return 0;
}

/* Likewise. With no object beside the hook, sys.gettrace() still gives None. */
static bool set_trace_hook(struct state_3_11 *state)
{
	if (state->trace)
		return state->trace == count_call;
	state->trace = count_call;
	if (!state->tracing)
		*state->use_tracing = UINT8_MAX;
	return false;
}

static bool install(const struct python *python, uintptr_t state)
{
	return python->minor == 11 ? set_trace_hook((struct state_3_11 *)state)
	                           : set_evaluator(python, state);
}

void ticks_take(struct gil *gil)
{
	if (!gil->python->cpy.layout)
		gil->ring.header->ticks_missed = true;
	if (gil->python->minor < 12 && (counted_state = inspect_sound_state(gil)))
		install(gil->python, counted_state);
}

void ticks_drop(struct gil *gil)
{
	uintptr_t state = gil->python->minor < 12 ? inspect_sound_state(gil) : 0;

	/* An ending thread has lost its state, and its hooks with it. */
	if (state && state == counted_state && gil->python->own_state() &&
	    !install(gil->python, state))
		gil->ring.header->ticks_missed = true;
}
