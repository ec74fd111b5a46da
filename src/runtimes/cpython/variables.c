#include "runtimes/cpython/variables.h"

#include "runtimes/cpython/locks.h"

enum {
	FRAMES_MAX = 8,
	NAMES_MAX = 256,
	/* As in `self.app.cache.lock`. */
	ATTRIBUTE_DEPTH = 3,
	OBJECTS_MAX = 512,
	CALL_SLOTS = 16,
};

struct search {
	struct memory memory;
	struct cpy_blocker blocker;
	struct cpy_variable *variable;
	/* The globals and attributes that the frame's code mentions. They are interned. */
	uint64_t names[NAMES_MAX];
	unsigned name_count;
	int objects_left;
};

static bool is_wanted(struct search *search, uint64_t value)
{
	struct cpy_blocker blocker = search->blocker;
	enum cpy_lock_form form = CPY_OTHER;
	uint64_t object =
		value == blocker.object ? value : cpy_unwrap(&search->memory, value, &form);
	if (!object ||
	    (blocker.object ? object != blocker.object
	                    : cpy_lock_address(&search->memory, object, form) != blocker.lock))
		return false;
	search->variable->object = object;
	search->variable->form = blocker.object ? CPY_OTHER : form;
	return true;
}

/* `holder` is the object or class whose attribute it is, or 0. */
static bool take_name(struct search *search, uint64_t holder, uint64_t key)
{
	struct memory *memory = &search->memory;
	char *name = search->variable->name;
	size_t used = 0;
	if (holder) {
		bool is_class = type_flags(memory, holder) & TYPE_IS_TYPE;
		if (cpy_type_name(memory, is_class ? holder : type_of(memory, holder), name) &&
		    strcmp(name, "module") != 0) {
			used = strlen(name);
			name[used++] = '.';
		}
	}
	if (!cpy_text(memory, key, name + used, CPY_NAME_MAX - used))
		*name = '\0';
	return *name;
}

static bool is_mentioned(const struct search *search, uint64_t key)
{
	for (unsigned i = 0; i < search->name_count; i++) {
		if (search->names[i] == key)
			return true;
	}
	return false;
}

static bool search_attributes(struct search *search, uint64_t object, int depth);

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool search_entries(struct search *search, uint64_t holder, struct entries entries,
                           int depth)
{
	for (uint64_t i = 0; i < entries.count && search->objects_left > 0; i++) {
		search->memory.failed = false;
		uint64_t key, value = cpy_entry(&search->memory, entries, i, &key);
		if (search->memory.failed)
			break;
		if (!value || !is_mentioned(search, key))
			continue;
		if (is_wanted(search, value) ? take_name(search, holder, key)
		                             : search_attributes(search, value, depth))
			return true;
	}
	return false;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool search_attributes(struct search *search, uint64_t object, int depth)
{
	struct memory *memory = &search->memory;
	if (!depth || --search->objects_left < 0)
		return false;
	memory->failed = false;
	bool is_class = type_flags(memory, object) & TYPE_IS_TYPE;
	uint64_t class = is_class ? object : type_of(memory, object);
	struct entries shared = cpy_dict_entries(
		memory, peek_word(memory, class + memory->python.layout->type_dict));
	return (!is_class &&
	        search_entries(search, object, cpy_attributes(memory, object), depth - 1)) ||
	       search_entries(search, class, shared, 0);
}

static uint64_t local_at(struct memory *memory, uint64_t slot)
{
	char type[CPY_TYPE_MAX];
	uint64_t value = peek_slot(memory, slot);
	if (value && cpy_type_name(memory, type_of(memory, value), type) && !strcmp(type, "cell"))
		return peek_body(memory, value, CELL_CONTENTS);
	return value;
}

/* Notes the first local that holds it, and goes on to look for an attribute. */
static bool search_locals(struct search *search, uint64_t frame, uint64_t code)
{
	/* Up to 3.10 three tuples name the slots: plain variables, cells and free variables. */
	static const int tuples[] = { 0, 16, 8 };
	struct memory *memory = &search->memory;
	const struct cpy_layout *layout = memory->python.layout;
	uint64_t slot = frame + layout->frame_locals;
	for (int part = 0; part < (layout->minor <= 10 ? 3 : 1); part++) {
		memory->failed = false;
		uint64_t names = peek_word(memory, code + layout->code_variables + tuples[part]);
		uint64_t count = tuple_length(memory, names);
		for (uint64_t i = 0; i < count && search->objects_left > 0; i++, slot += 8) {
			memory->failed = false;
			uint64_t key = tuple_item(memory, names, i), value = local_at(memory, slot);
			if (!value)
				continue;
			if (!is_wanted(search, value)) {
				if (search_attributes(search, value, ATTRIBUTE_DEPTH))
					return true;
			} else if (!*search->variable->name &&
			           !cpy_text_is(memory, key, WORD("self"))) {
				take_name(search, 0, key);
			}
		}
	}
	return false;
}

static bool search_frame(struct search *search, uint64_t frame)
{
	struct memory *memory = &search->memory;
	const struct cpy_layout *layout = memory->python.layout;
	uint64_t code = peek_reference(memory, frame + layout->frame_code);
	uint64_t names = peek_word(memory, code + layout->code_names);
	uint64_t count = tuple_length(memory, names);
	search->name_count = count < NAMES_MAX ? count : NAMES_MAX;
	peek(memory, names + layout->tuple_items, search->names, 8 * (size_t)search->name_count);
	struct entries globals =
		cpy_dict_entries(memory, peek_word(memory, frame + layout->frame_globals));
	return search_locals(search, frame, code) ||
	       search_entries(search, 0, globals, ATTRIBUTE_DEPTH);
}

/* One that no variable holds, such as `locks[3]`, still lies beside the call that waits. */
static void search_call(struct search *search, uint64_t frame)
{
	search->memory.failed = false;
	uint64_t slots = cpy_value_stack(&search->memory, frame);
	for (uint64_t i = 0; i < CALL_SLOTS && !search->variable->object; i++)
		is_wanted(search, cpy_slot_subject(&search->memory, slots + 8 * i));
}

void cpy_find_variable(const struct cpy *python, uint64_t state, struct cpy_blocker blocker,
                       struct cpy_variable *variable)
{
	struct search search = { .memory.python = *python,
		                 .blocker = blocker,
		                 .variable = variable,
		                 .objects_left = OBJECTS_MAX };
	struct memory walk = { .python = *python };
	*variable = (struct cpy_variable){ .object = blocker.object };

	uint64_t innermost = state ? innermost_frame(&walk, state) : 0, frame = innermost;
	for (int i = 0; frame && i < FRAMES_MAX; i++, frame = calling_frame(&walk, frame)) {
		search.memory.failed = false;
		if (search_frame(&search, frame))
			break;
	}
	if (!variable->object && python->layout->minor >= 13)
		is_wanted(&search, blocker.lock - python->layout->object_type - 8);
	if (!variable->object && innermost)
		search_call(&search, innermost);

	struct memory memory = { .python = *python };
	if (!variable->object ||
	    !cpy_type_name(&memory, type_of(&memory, variable->object), variable->type))
		*variable = (struct cpy_variable){ 0 };
	else if (!strcmp(variable->type, "_ModuleLock"))
		cpy_text(&memory, cpy_attribute(&memory, variable->object, WORD("name")),
		         variable->name, sizeof(variable->name));
}
