#include "runtimes/cpython/locks.h"

uint64_t cpy_unwrap(struct memory *memory, uint64_t value, enum cpy_lock_form *form)
{
	static const struct {
		const char *type;
		enum cpy_lock_form form;
		const char *inner; /* the attribute of a wrapper */
	} forms[] = {
		{ "lock", CPY_LOCK, NULL },
		{ "RLock", CPY_RLOCK, NULL },
		{ "SimpleQueue", CPY_SIMPLE_QUEUE, NULL },
		{ "SemLock", CPY_PROCESS_LOCK, NULL },
		{ "Condition", CPY_OTHER, "_lock" },
		{ "_ModuleLockManager", CPY_OTHER, "_lock" },
		{ "Lock", CPY_PROCESS_LOCK, "_semlock" },
		{ "RLock", CPY_PROCESS_LOCK, "_semlock" },
		{ "Semaphore", CPY_PROCESS_SEMAPHORE, "_semlock" },
		{ "BoundedSemaphore", CPY_PROCESS_SEMAPHORE, "_semlock" },
	};
	enum {
		WRAPPERS_MAX = 3
	};
	/* A stale pointer here is no reason for the caller to give up on the next one. */
	struct memory own = { .python = memory->python };
	char type[CPY_TYPE_MAX];

	*form = CPY_OTHER;
	for (int depth = 0; depth < WRAPPERS_MAX; depth++) {
		if (!value || !cpy_type_name(&own, type_of(&own, value), type))
			return 0;
		uint64_t inner = 0;
		enum cpy_lock_form found = CPY_OTHER;
		for (size_t i = 0; i < sizeof(forms) / sizeof(*forms) && !inner; i++) {
			if (strcmp(type, forms[i].type) != 0)
				continue;
			/* A thread that reads itself has no GIL, so attributes may be changing. */
			if (forms[i].inner && own.python.read)
				inner = cpy_attribute(&own, value, forms[i].inner,
				                      strlen(forms[i].inner));
			if (inner || !forms[i].inner)
				found = forms[i].form;
		}
		*form = *form ?: found;
		if (!inner)
			break;
		value = inner;
	}
	return value;
}

/*
 * Each keeps its lock first: a pointer to a semaphore, or from 3.13 mostly the byte that threads
 * park on. The word around that byte is too small to be a pointer.
 */
uint64_t cpy_lock_address(struct memory *memory, uint64_t object, enum cpy_lock_form form)
{
	if (!form)
		return 0;
	uint64_t first = peek_body(memory, object, 0);
	bool is_pointer = first >= 4096;
	return is_pointer ? first : object + memory->python.layout->object_type + 8;
}

uint64_t cpy_value_stack(struct memory *memory, uint64_t frame)
{
	const struct cpy_layout *layout = memory->python.layout;
	if (layout->frame_values)
		return peek_word(memory, frame + layout->frame_values);
	uint64_t code = peek_reference(memory, frame + layout->frame_code);
	return frame + layout->frame_locals +
	       8 * tuple_length(memory, peek_word(memory, code + layout->code_variables));
}

uint64_t cpy_slot_subject(struct memory *memory, uint64_t slot)
{
	struct memory own = { .python = memory->python };
	uint64_t value = peek_slot(&own, slot);
	char type[CPY_TYPE_MAX];
	if (!value || !cpy_type_name(&own, type_of(&own, value), type))
		return 0;
	bool bound = !strcmp(type, "method") || !strncmp(type, WORD("builtin_"));
	return bound ? peek_body(&own, value, METHOD_SELF) : value;
}
