/* The names of threads and modules, which only Python objects hold. */
#include "runtimes/cpython/objects.h"

enum {
	/* Past this, looking the thread up costs less than walking on. */
	FRAMES_MAX = 1024,
};

/* `self`, if the frame is running the named method of threading.py. */
static uint64_t thread_in_frame(struct memory *memory, uint64_t frame, const char *method,
                                size_t length)
{
	const struct cpy_layout *layout = memory->python.layout;
	uint64_t code = peek_reference(memory, frame + layout->frame_code);
	if (!cpy_text_is(memory, peek_word(memory, code + layout->code_name), method, length) ||
	    !cpy_text_ends_with(memory, peek_word(memory, code + layout->code_file),
	                        WORD("/threading.py")))
		return 0;
	return cpy_first_argument(memory, frame);
}

/* sys.modules["threading"]._active[get_ident()] */
static uint64_t thread_in_registry(struct memory *memory, uint64_t state, uint64_t frame)
{
	const struct cpy_layout *layout = memory->python.layout;
	uint64_t threading = cpy_module(memory, state, frame, WORD("threading"));
	if (!threading)
		return 0;
	uint64_t active = cpy_attribute(memory, threading, WORD("_active"));
	return cpy_find_number(memory, cpy_dict_entries(memory, active),
	                       peek_word(memory, state + layout->state_thread_id));
}

static bool name_of(struct memory *memory, uint64_t thread, char name[CPY_NAME_MAX])
{
	uint64_t text = cpy_attribute(memory, thread, WORD("_name"));
	return text && cpy_text(memory, text, name, CPY_NAME_MAX) && *name;
}

/* The last frame with code among the first `limit`, or 0. */
static uint64_t outermost_frame(struct memory *memory, uint64_t state, int limit)
{
	uint64_t found = 0;
	for (uint64_t frame = top_frame(memory, state); frame && limit--;
	     frame = peek_word(memory, frame + memory->python.layout->frame_back)) {
		if (frame_owner(memory, frame) < OWNER_FIRST_INTERNAL)
			found = frame;
	}
	return found;
}

bool cpy_thread_name(const struct cpy *python, uint64_t state, char name[CPY_NAME_MAX])
{
	struct memory memory = { .python = *python };
	uint64_t frame = outermost_frame(&memory, state, FRAMES_MAX);
	if (!frame)
		return false;
	uint64_t thread = thread_in_frame(&memory, frame, WORD("_bootstrap"));
	return name_of(&memory, thread ? thread : thread_in_registry(&memory, state, frame), name);
}

bool cpy_starting_thread_name(const struct cpy *python, uint64_t state, char name[CPY_NAME_MAX])
{
	struct memory memory = { .python = *python };
	uint64_t frame = outermost_frame(&memory, state, 1);
	return frame && name_of(&memory, thread_in_frame(&memory, frame, WORD("start")), name);
}

bool cpy_loading_module_name(const struct cpy *python, uint64_t state, char name[CPY_NAME_MAX])
{
	struct memory memory = { .python = *python };
	/* The loader's method calls the extension through one helper. */
	uint64_t helper = innermost_frame(&memory, state),
		 frame = helper ? calling_frame(&memory, helper) : 0;
	uint64_t code = frame ? peek_reference(&memory, frame + python->layout->frame_code) : 0;
	if (!code ||
	    !cpy_text_ends_with(&memory, peek_word(&memory, code + python->layout->code_file),
	                        WORD("importlib._bootstrap_external>")))
		return false;
	uint64_t text = cpy_attribute(&memory, cpy_first_argument(&memory, frame), WORD("name"));
	return text && cpy_text(&memory, text, name, CPY_NAME_MAX);
}
