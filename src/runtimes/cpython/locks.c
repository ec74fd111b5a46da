#include "runtimes/cpython/locks.h"

/* Each keeps its lock first: the word that threads park on, or a pointer to a semaphore. */
static bool starts_with_lock(struct memory *memory, uint64_t object, uint64_t lock)
{
	return object + memory->python.layout->object_type + 8 == lock ||
	       peek_body(memory, object, 0) == lock;
}

uint64_t cpy_unwrap(struct memory *memory, uint64_t value, struct cpy_blocker blocker,
                    enum cpy_lock_form *form)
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
	enum cpy_lock_form found = CPY_OTHER;
	/* A stale pointer on the way is no reason to give up on the next one. */
	struct memory own = { .python = memory->python };

	for (int depth = 0; value && depth < WRAPPERS_MAX; depth++) {
		char type[CPY_TYPE_MAX];
		uint64_t inner = 0;
		if (value == blocker.object) {
			*form = CPY_OTHER;
			return value;
		}
		if (!cpy_type_name(&own, type_of(&own, value), type))
			return 0;
		for (size_t i = 0; i < sizeof(forms) / sizeof(*forms) && !inner; i++) {
			if (strcmp(type, forms[i].type) != 0)
				continue;
			if (forms[i].inner) {
				inner = cpy_attribute(&own, value, forms[i].inner,
				                      strlen(forms[i].inner));
				found = forms[i].form;
			} else if (!blocker.object && starts_with_lock(&own, value, blocker.lock)) {
				*form = found ?: forms[i].form;
				return value;
			}
		}
		value = inner;
	}
	return 0;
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
