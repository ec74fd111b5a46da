/*
 * Where each version keeps what the walker reads: byte offsets, named after the structure and
 * CPython's own field. 0 stands for a field that the version lacks, unless a comment says more.
 * tests/programs/layout.c checks every table against that interpreter's headers.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct cpy_layout {
	/* Behaviour that no offset captures, such as the line table's format, follows `minor`. */
	uint8_t minor;
	bool free_threaded;

	int16_t state_interp, state_thread_id;
	int16_t state_status; /* in a free-threaded build */
	int16_t state_tasks;  /* asyncio's list, from 3.14 */
	int16_t state_frame;  /* on 3.11 and 3.12, the _PyCFrame */
	int16_t cframe_frame; /* within that */

	int16_t runtime_interpreters, interp_next, interp_threads;
	int16_t runtime_gil; /* up to 3.11 */
	int16_t interp_gil;  /* a pointer, from 3.12 */
	int16_t gil_interval;

	int16_t interp_builtins; /* `sysdict` is the field before it */
	int16_t gc_collecting;   /* in the interpreter; on 3.8, in the runtime */

	int16_t frame_back, frame_code, frame_builtins, frame_globals, frame_locals;
	int16_t frame_position; /* f_lasti, or from 3.11 a pointer into the bytecode */
	int16_t frame_owner, frame_tlbc_index;
	int16_t frame_values, frame_block_count, frame_blocks; /* up to 3.10 */
	int16_t frame_top; /* of its values, once suspended: a pointer, or on 3.10 to 3.13 a count
	                    */

	int16_t generator_frame;                      /* up to 3.10, a pointer */
	int16_t generator_state, generator_executing; /* the second is a value of the first */

	int16_t code_file, code_name, code_first_line, code_lines, code_argument_count;
	int16_t code_bytecode; /* up to 3.10, a pointer to a bytes */
	int16_t code_first_traceable, code_version, code_tlbc, code_handlers;
	int16_t code_names;
	int16_t code_variables; /* up to 3.10, `co_freevars` and `co_cellvars` follow */

	int16_t object_type; /* the last field of the header that every object starts with */
	int16_t type_basicsize, type_flags, type_dict, type_dictoffset, type_cached_keys;
	int16_t managed_dict; /* negative: it lies before the object */
	int16_t dict_keys;    /* `ma_values` is the field after it */
	int16_t bytes_data, tuple_items;

	int16_t text_state, text_kind_shift; /* the `compact` and `ascii` bits follow the kind */
	int16_t text_ascii_data, text_data;
};

/* What no supported version has moved. */
enum {
	/* From the end of the object header. */
	OBJECT_SIZE = 0, /* ob_size, and a string's length */
	LIST_ITEMS = 8,
	TEXT_HASH = 8,
	TYPE_NAME = 8,
	RLOCK_OWNER = 8,
	CELL_CONTENTS = 0,
	WEAK_REFERENT = 0,
	SET_MASK = 16,
	SET_TABLE = 24,
	METHOD_SELF = 8, /* of a bound method, in C or in Python */

	OBJECT_MUTEX = 10, /* from the start of an object, in a free-threaded build */

	STATE_NEXT = 8,
	SYS_FLAGS_GIL = 18, /* the item of sys.flags, which is None unless the user chose */
	STATUS_ATTACHED = 1,
	WORLD_EVENT_TO_REQUESTER = 12,
	/* From the GIL's `interval`. */
	GIL_LAST_HOLDER = 8,
	GIL_LOCKED = 16,

	OWNER_GENERATOR = 1,
	OWNER_FIRST_INTERNAL = 3,
	REFERENCE_TAG_BITS = 3,
	TLBC_ENTRIES = 8,

	TYPE_INLINE_VALUES = 1 << 2,
	TYPE_MANAGED_DICT = 1 << 4,
	TYPE_IS_TUPLE = 1 << 26,
	TYPE_IS_BYTES = 1 << 27,
	TYPE_IS_TEXT = 1 << 28,
	TYPE_IS_DICT = 1 << 29,

	/* A dict's keys, up to 3.10. */
	OLD_KEYS_SIZE = 8,
	OLD_KEYS_COUNT = 32,
	OLD_KEYS_INDICES = 40,
	/* From 3.11. */
	KEYS_LOG2_INDEX_BYTES = 9,
	KEYS_KIND = 10,
	KEYS_COUNT = 24,
	KEYS_INDICES = 32,
	/* A split dict's values, from 3.13. */
	VALUES_VALID = 3,
	VALUES_ITEMS = 8,
};

/* Too large for an enum. */
#define TYPE_IS_TYPE (UINT64_C(1) << 31)
