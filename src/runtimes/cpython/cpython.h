/*
 * Reading a CPython's stacks and thread names from its memory, with no call into it.
 *
 * The probe and the recorder share this code, so it allocates nothing, keeps no state and uses
 * only <string.h>. It trusts no length or link that it reads: through a reader, any bytes at all
 * give a bounded, harmless result.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* One interpreter version's offsets. */
struct cpy_layout;

/* NULL for a version that treadle has no table for. */
const struct cpy_layout *cpy_layout_find(unsigned major, unsigned minor, bool free_threaded);

struct cpy {
	const struct cpy_layout *layout;
	/* NULL reads this process directly, which is safe only while no Python code can run. */
	bool (*read)(void *context, uint64_t address, void *out, size_t size);
	void *context;
};

struct cpy_frame {
	uint64_t code;
	int32_t offset; /* of the current instruction, in bytes */
};

enum {
	CPY_FRAMES_MAX = 2048, /* that are kept of a stack */
	CPY_FILE_MAX = 1024,
	CPY_NAME_MAX = 256,
	CPY_TYPE_MAX = 64,
};

/* Text is UTF-8, cut at a character when it does not fit. */
struct cpy_place {
	int32_t line;
	char file[CPY_FILE_MAX];
	char function[CPY_NAME_MAX];
};

/*
 * Lists a thread state's frames, innermost first, and returns their number, or -1 when the memory
 * is not a stack. `*deeper` says that there were more than `max`.
 */
int cpy_walk(const struct cpy *python, uint64_t state, struct cpy_frame *frames, int max,
             bool *deeper);

/* Equal for stacks that read the same, and different when a code object's address was reused. */
uint64_t cpy_fingerprint(const struct cpy *python, const struct cpy_frame *frames, int count);

bool cpy_describe(const struct cpy *python, struct cpy_frame frame, struct cpy_place *place);

/* The thread's `threading.Thread` name; false when it has none. */
bool cpy_thread_name(const struct cpy *python, uint64_t state, char name[CPY_NAME_MAX]);

/* While `state` is inside `Thread.start()`, the name of the thread that it is starting. */
bool cpy_starting_thread_name(const struct cpy *python, uint64_t state, char name[CPY_NAME_MAX]);

/* While `state` is inside the loader of an extension module, that module's name. */
bool cpy_loading_module_name(const struct cpy *python, uint64_t state, char name[CPY_NAME_MAX]);

/* The address of the int `gc.collecting` for this thread's interpreter, or 0. */
uint64_t cpy_collecting_address(const struct cpy *python, uint64_t runtime, uint64_t state);
