/*
 * Built against one interpreter's headers, prints each offset as they give it and as treadle's
 * table does: "NAME HEADERS TABLE".
 */
#define Py_BUILD_CORE 1
#define NDEBUG 1
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>

#define MINOR PY_MINOR_VERSION
#include <internal/pycore_pystate.h>
#if MINOR >= 9
#include <internal/pycore_interp.h>
#endif
#if MINOR >= 11
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#include <internal/pycore_object.h>
#endif
#if MINOR >= 14
#include <internal/pycore_interpframe.h>
#endif

#include "runtimes/cpython/cpython.h"
#include "runtimes/cpython/layout.h"

#define SAME(name, headers, table) printf("%s %ld %ld\n", name, (long)(headers), (long)(table))
#define VALUE(name, value) SAME(#name, value, layout->name)
#define FIELD(name, type, field) VALUE(name, offsetof(type, field))
#define FIXED(name, value) SAME(#name, value, name)

static void runtime(const struct cpy_layout *layout)
{
	typedef struct _gil_runtime_state gil;
	FIELD(runtime_interpreters, _PyRuntimeState, interpreters.head);
	FIELD(interp_next, PyInterpreterState, next);
#if MINOR <= 10
	FIELD(interp_threads, PyInterpreterState, tstate_head);
#else
	FIELD(interp_threads, PyInterpreterState, threads.head);
#endif
#if MINOR <= 11
	FIELD(runtime_gil, _PyRuntimeState, ceval.gil);
#else
	FIELD(interp_gil, PyInterpreterState, ceval.gil);
#endif
	FIELD(gil_interval, gil, interval);
	FIXED(GIL_LAST_HOLDER, offsetof(gil, last_holder) - offsetof(gil, interval));
	FIXED(GIL_LOCKED, offsetof(gil, locked) - offsetof(gil, interval));
	FIXED(STATE_NEXT, offsetof(PyThreadState, next));
}

static void threads(const struct cpy_layout *layout)
{
	FIELD(state_interp, PyThreadState, interp);
	FIELD(state_thread_id, PyThreadState, thread_id);
#ifdef Py_GIL_DISABLED
	typedef struct _stoptheworld_state world;
	FIELD(state_status, PyThreadState, state);
	FIXED(STATUS_ATTACHED, _Py_THREAD_ATTACHED);
	FIXED(WORLD_EVENT_TO_REQUESTER, offsetof(world, requester) - offsetof(world, stop_event));
#endif
#if MINOR <= 10
	FIELD(state_frame, PyThreadState, frame);
#elif MINOR <= 12
	FIELD(state_frame, PyThreadState, cframe);
	FIELD(cframe_frame, _PyCFrame, current_frame);
#else
	FIELD(state_frame, PyThreadState, current_frame);
#endif
	FIELD(interp_builtins, PyInterpreterState, builtins);
	SAME("SYSDICT", offsetof(PyInterpreterState, sysdict) + 8,
	     offsetof(PyInterpreterState, builtins));
#if MINOR == 8
	FIELD(gc_collecting, _PyRuntimeState, gc.collecting);
#else
	FIELD(gc_collecting, PyInterpreterState, gc.collecting);
#endif
}

static void frames(const struct cpy_layout *layout)
{
#if MINOR <= 10
	FIELD(frame_back, PyFrameObject, f_back);
	FIELD(frame_code, PyFrameObject, f_code);
	FIELD(frame_builtins, PyFrameObject, f_builtins);
	FIELD(frame_globals, PyFrameObject, f_globals);
	FIELD(frame_locals, PyFrameObject, f_localsplus);
	FIELD(frame_values, PyFrameObject, f_valuestack);
	FIELD(frame_block_count, PyFrameObject, f_iblock);
	FIELD(frame_blocks, PyFrameObject, f_blockstack);
	FIELD(frame_position, PyFrameObject, f_lasti);
#else
	FIELD(frame_back, _PyInterpreterFrame, previous);
	FIELD(frame_builtins, _PyInterpreterFrame, f_builtins);
	FIELD(frame_globals, _PyInterpreterFrame, f_globals);
	FIELD(frame_locals, _PyInterpreterFrame, localsplus);
	FIELD(frame_owner, _PyInterpreterFrame, owner);
	FIXED(OWNER_GENERATOR, FRAME_OWNED_BY_GENERATOR);
	FIXED(OWNER_FIRST_INTERNAL, FRAME_OWNED_BY_FRAME_OBJECT + 1);
#if MINOR <= 12
	FIELD(frame_code, _PyInterpreterFrame, f_code);
	FIELD(frame_position, _PyInterpreterFrame, prev_instr);
#else
	FIELD(frame_code, _PyInterpreterFrame, f_executable);
	FIELD(frame_position, _PyInterpreterFrame, instr_ptr);
#endif
#endif
#if MINOR >= 14 && defined(Py_GIL_DISABLED)
	FIELD(frame_tlbc_index, _PyInterpreterFrame, tlbc_index);
	FIELD(code_tlbc, PyCodeObject, co_tlbc);
	FIXED(TLBC_ENTRIES, offsetof(_PyCodeArray, entries));
#endif
}

static void coroutines(const struct cpy_layout *layout)
{
#if MINOR <= 9
	FIELD(frame_top, PyFrameObject, f_stacktop);
#elif MINOR == 10
	FIELD(frame_top, PyFrameObject, f_stackdepth);
#elif MINOR <= 13
	FIELD(frame_top, _PyInterpreterFrame, stacktop);
#else
	FIELD(frame_top, _PyInterpreterFrame, stackpointer);
	FIELD(state_tasks, _PyThreadStateImpl, asyncio_tasks_head);
#endif
#if MINOR <= 10
	FIELD(generator_frame, PyCoroObject, cr_frame);
#else
	FIELD(generator_frame, PyCoroObject, cr_iframe);
	FIELD(generator_state, PyCoroObject, cr_frame_state);
	VALUE(generator_executing, FRAME_EXECUTING);
#endif
	FIXED(WEAK_REFERENT, offsetof(PyWeakReference, wr_object) - sizeof(PyObject));
	FIXED(SET_MASK, offsetof(PySetObject, mask) - sizeof(PyObject));
	FIXED(SET_TABLE, offsetof(PySetObject, table) - sizeof(PyObject));
}

static void code(const struct cpy_layout *layout)
{
	FIELD(code_file, PyCodeObject, co_filename);
	FIELD(code_name, PyCodeObject, co_name);
	FIELD(code_argument_count, PyCodeObject, co_argcount);
	FIELD(code_first_line, PyCodeObject, co_firstlineno);
#if MINOR <= 9
	FIELD(code_lines, PyCodeObject, co_lnotab);
#else
	FIELD(code_lines, PyCodeObject, co_linetable);
#endif
	FIELD(code_names, PyCodeObject, co_names);
#if MINOR <= 10
	FIELD(code_bytecode, PyCodeObject, co_code);
	FIELD(code_variables, PyCodeObject, co_varnames);
	SAME("FREEVARS", offsetof(PyCodeObject, co_freevars),
	     offsetof(PyCodeObject, co_varnames) + 8);
	SAME("CELLVARS", offsetof(PyCodeObject, co_cellvars),
	     offsetof(PyCodeObject, co_varnames) + 16);
#else
	FIELD(code_variables, PyCodeObject, co_localsplusnames);
	FIELD(code_handlers, PyCodeObject, co_exceptiontable);
	FIELD(code_bytecode, PyCodeObject, co_code_adaptive);
	FIELD(code_first_traceable, PyCodeObject, _co_firsttraceable);
#endif
#if MINOR >= 12
	FIELD(code_version, PyCodeObject, co_version);
#endif
}

static void objects(const struct cpy_layout *layout)
{
	FIELD(object_type, PyObject, ob_type);
	SAME("HEADER", sizeof(PyObject), offsetof(PyObject, ob_type) + 8);
	FIXED(OBJECT_SIZE, offsetof(PyVarObject, ob_size) - sizeof(PyObject));
#ifdef Py_GIL_DISABLED
	FIXED(OBJECT_MUTEX, offsetof(PyObject, ob_mutex));
#endif
	FIELD(type_basicsize, PyTypeObject, tp_basicsize);
	FIELD(type_flags, PyTypeObject, tp_flags);
	FIXED(TYPE_NAME, offsetof(PyTypeObject, tp_name) - sizeof(PyObject));
	FIXED(CELL_CONTENTS, offsetof(PyCellObject, ob_ref) - sizeof(PyObject));
	FIXED(METHOD_SELF, offsetof(PyMethodObject, im_self) - sizeof(PyObject));
	FIXED(METHOD_SELF, offsetof(PyCFunctionObject, m_self) - sizeof(PyObject));
	FIXED(TYPE_IS_TUPLE, Py_TPFLAGS_TUPLE_SUBCLASS);
	FIXED(TYPE_IS_TYPE, Py_TPFLAGS_TYPE_SUBCLASS);
	FIELD(tuple_items, PyTupleObject, ob_item);
	FIELD(type_dict, PyTypeObject, tp_dict);
	FIELD(type_dictoffset, PyTypeObject, tp_dictoffset);
	FIXED(TYPE_IS_BYTES, Py_TPFLAGS_BYTES_SUBCLASS);
	FIXED(TYPE_IS_TEXT, Py_TPFLAGS_UNICODE_SUBCLASS);
	FIXED(TYPE_IS_DICT, Py_TPFLAGS_DICT_SUBCLASS);
	FIELD(dict_keys, PyDictObject, ma_keys);
	SAME("MA_VALUES", offsetof(PyDictObject, ma_values), offsetof(PyDictObject, ma_keys) + 8);
	FIELD(bytes_data, PyBytesObject, ob_sval);
#if MINOR >= 11
	FIELD(type_cached_keys, PyHeapTypeObject, ht_cached_keys);
	FIXED(TYPE_MANAGED_DICT, Py_TPFLAGS_MANAGED_DICT);
	FIXED(KEYS_LOG2_INDEX_BYTES, offsetof(PyDictKeysObject, dk_log2_index_bytes));
	FIXED(KEYS_KIND, offsetof(PyDictKeysObject, dk_kind));
	FIXED(KEYS_COUNT, offsetof(PyDictKeysObject, dk_nentries));
	FIXED(KEYS_INDICES, offsetof(PyDictKeysObject, dk_indices));
#if MINOR == 12
	VALUE(managed_dict, (char *)_PyObject_DictOrValuesPointer((void *)layout) - (char *)layout);
#else
	VALUE(managed_dict, MANAGED_DICT_OFFSET);
#endif
#endif
#if MINOR >= 13
	FIXED(TYPE_INLINE_VALUES, Py_TPFLAGS_INLINE_VALUES);
	FIXED(VALUES_VALID, offsetof(PyDictValues, valid));
	FIXED(VALUES_ITEMS, offsetof(PyDictValues, values));
#endif
}

static int lowest_bit(PyASCIIObject text)
{
	unsigned bits;
	memcpy(&bits, &text.state, sizeof(bits));
	return __builtin_ctz(bits);
}

static void text(const struct cpy_layout *layout)
{
	int kind = lowest_bit((PyASCIIObject){ .state.kind = 1 });
	SAME("LENGTH", offsetof(PyASCIIObject, length) - sizeof(PyObject), OBJECT_SIZE);
	FIXED(TEXT_HASH, offsetof(PyASCIIObject, hash) - sizeof(PyObject));
	FIELD(text_state, PyASCIIObject, state);
	VALUE(text_kind_shift, kind);
	SAME("COMPACT", lowest_bit((PyASCIIObject){ .state.compact = 1 }), kind + 3);
	SAME("ASCII", lowest_bit((PyASCIIObject){ .state.ascii = 1 }), kind + 4);
	VALUE(text_ascii_data, sizeof(PyASCIIObject));
	VALUE(text_data, sizeof(PyCompactUnicodeObject));
}

int main(void)
{
#ifdef Py_GIL_DISABLED
	const struct cpy_layout *layout = cpy_layout_find(3, MINOR, true);
#else
	const struct cpy_layout *layout = cpy_layout_find(3, MINOR, false);
#endif
	/* For a new version, the second column is its table. */
	static const struct cpy_layout blank;
	layout = layout ? layout : &blank;
	runtime(layout);
	threads(layout);
	frames(layout);
	coroutines(layout);
	code(layout);
	objects(layout);
	text(layout);
	return 0;
}
