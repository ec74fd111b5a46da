/*
 * Counting ticks through sys.monitoring. That takes calls into Python, which no GIL hook may make,
 * so each interpreter is set up from an audit hook, the first time that it runs code.
 *
 * There are six tool numbers, and a program may ask for any. The module's functions are wrapped,
 * so that the counter's number looks free and the counter moves out of the program's way.
 */
#include <string.h>

#include "preload/gil/ticks.h"

typedef struct object object;
typedef object *vectorcall(object *, object *const *, size_t, object *);

struct method {
	const char *name;
	void *call;
	int flags;
	const char *doc;
};

enum {
	METH_VARARGS = 1,
	METH_FASTCALL = 0x80,
	TOOLS = 6,
	NO_TOOL = -1,
	/* Those that no kind of tool is meant to take come first. */
	FIRST_TOOL = 4,
};

#define KEY "treadle.ticks"

/* Each is called through a pointer named after it. */
#define PYTHON_FUNCTIONS(F)                                                                        \
	F(int, PySys_AddAuditHook, int (*)(const char *, object *, void *), void *)                \
	F(int, Py_IsInitialized, void)                                                             \
	F(object *, PySys_GetObject, const char *)                                                 \
	F(void *, PyInterpreterState_Get, void)                                                    \
	F(object *, PyInterpreterState_GetDict, void *)                                            \
	F(object *, PyDict_GetItemString, object *, const char *)                                  \
	F(int, PyDict_SetItemString, object *, const char *, object *)                             \
	F(object *, PyObject_GetAttrString, object *, const char *)                                \
	F(int, PyObject_SetAttrString, object *, const char *, object *)                           \
	F(object *, PyObject_CallObject, object *, object *)                                       \
	F(object *, PyObject_CallMethod, object *, const char *, const char *, ...)                \
	F(object *, PyCFunction_NewEx, struct method *, object *, object *)                        \
	F(vectorcall *, PyVectorcall_Function, object *)                                           \
	F(object *, PyTuple_GetItem, object *, long)                                               \
	F(object *, PyLong_FromLong, long)                                                         \
	F(long, PyLong_AsLong, object *)                                                           \
	F(void, PyErr_Clear, void)                                                                 \
	F(void, Py_DecRef, object *)

#define DECLARE(result, name, ...) static result (*name)(__VA_ARGS__);
PYTHON_FUNCTIONS(DECLARE)

/* Immortal, as small numbers are, so neither needs a count of references. */
static object *none;

static void release(object **reference)
{
	Py_DecRef(*reference);
}

#define OWNED __attribute__((cleanup(release))) object

static bool succeeded(object *result)
{
	if (!result)
		PyErr_Clear();
	Py_DecRef(result);
	return result;
}

/* A private dictionary for each interpreter, which extensions are meant to keep their data in. */
static object *notes(void)
{
	return PyInterpreterState_GetDict(PyInterpreterState_Get());
}

static long own_tool(void)
{
	object *number = PyDict_GetItemString(notes(), KEY);
	return number ? PyLong_AsLong(number) : NO_TOOL;
}

static void note_tool(long tool)
{
	if (PyDict_SetItemString(notes(), KEY, PyLong_FromLong(tool)))
		PyErr_Clear();
}

static object *count(object *self, object *const *arguments, size_t size, object *names)
{
	ticks_count();
	return none;
}

/* A built-in function is called through a check of the C recursion limit; this one is not. */
static object *new_counter(void)
{
	static struct method method = { "count_tick", count, METH_FASTCALL, NULL };
	object *counter = PyCFunction_NewEx(&method, NULL, NULL);

	if (counter) {
		vectorcall *usual = PyVectorcall_Function(counter), **word = (void *)counter;
		while (*word != usual)
			word++;
		*word = count;
	}
	return counter;
}

/* Starts the tool, or with None for a callback stops it. */
static bool set_callback(object *monitoring, long tool, object *callback)
{
	static const char *const names[] = { "PY_START", "PY_RESUME", "PY_THROW" };
	OWNED *events = PyObject_GetAttrString(monitoring, "events");
	long all = 0;

	for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++) {
		OWNED *event = events ? PyObject_GetAttrString(events, names[i]) : NULL;
		if (!succeeded(event ? PyObject_CallMethod(monitoring, "register_callback", "lOO",
		                                           tool, event, callback)
		                     : NULL))
			return false;
		all |= PyLong_AsLong(event);
	}
	return succeeded(PyObject_CallMethod(monitoring, "set_events", "ll", tool,
	                                     callback == none ? 0 : all));
}

/* Takes a free number other than `wanted`. */
static void claim_tool(object *monitoring, long wanted)
{
	OWNED *counter = new_counter();

	note_tool(NO_TOOL);
	for (long i = 0; counter && i < TOOLS; i++) {
		long tool = (FIRST_TOOL + TOOLS - i) % TOOLS;
		if (tool != wanted && succeeded(PyObject_CallMethod(monitoring, "use_tool_id", "ls",
		                                                    tool, "treadle"))) {
			bool counting = set_callback(monitoring, tool, counter);
			note_tool(tool);
			if (counting)
				return;
			break;
		}
	}
	PyErr_Clear();
	ticks_miss();
}

static bool names_own_tool(object *arguments)
{
	object *first = PyTuple_GetItem(arguments, 0);
	long tool = first ? PyLong_AsLong(first) : NO_TOOL;

	PyErr_Clear();
	return tool != NO_TOOL && tool == own_tool();
}

static object *after_moving(object *original, object *arguments)
{
	object *monitoring = PySys_GetObject("monitoring");

	if (monitoring && names_own_tool(arguments)) {
		long tool = own_tool();
		note_tool(NO_TOOL);
		set_callback(monitoring, tool, none);
		succeeded(PyObject_CallMethod(monitoring, "free_tool_id", "l", tool));
		claim_tool(monitoring, tool);
	}
	return PyObject_CallObject(original, arguments);
}

/* To the program, the counter's number is free: it has no name, and freeing it does nothing. */
static object *unless_own_tool(object *original, object *arguments)
{
	return names_own_tool(arguments) ? none : PyObject_CallObject(original, arguments);
}

static void start_counting(object *monitoring)
{
	static struct method wrappers[] = {
		{ "use_tool_id", after_moving, METH_VARARGS, NULL },
		{ "register_callback", after_moving, METH_VARARGS, NULL },
		{ "get_events", after_moving, METH_VARARGS, NULL },
		{ "set_events", after_moving, METH_VARARGS, NULL },
		{ "get_local_events", after_moving, METH_VARARGS, NULL },
		{ "set_local_events", after_moving, METH_VARARGS, NULL },
		{ "get_tool", unless_own_tool, METH_VARARGS, NULL },
		{ "free_tool_id", unless_own_tool, METH_VARARGS, NULL },
		{ "clear_tool_id", unless_own_tool, METH_VARARGS, NULL }, /* from 3.14 */
	};

	claim_tool(monitoring, NO_TOOL);
	for (size_t i = 0; i < sizeof(wrappers) / sizeof(*wrappers); i++) {
		OWNED *original = PyObject_GetAttrString(monitoring, wrappers[i].name);
		OWNED *wrapper = original ? PyCFunction_NewEx(&wrappers[i], original, NULL) : NULL;
		if (!wrapper || PyObject_SetAttrString(monitoring, wrappers[i].name, wrapper))
			PyErr_Clear();
	}
}

static int audit(const char *event, object *arguments, void *python)
{
	if (strcmp(event, "exec") != 0 && strcmp(event, "import") != 0)
		return 0;
	if (((const struct python *)python)->is_finalizing() || !notes() ||
	    PyDict_GetItemString(notes(), KEY))
		return 0;

	object *monitoring = PySys_GetObject("monitoring");
	if (monitoring)
		start_counting(monitoring);
	return 0;
}

void ticks_prepare(const struct python *python)
{
	static const struct python *served;
	static uintptr_t runtime; /* it moves when Python is unloaded and loaded again */
	bool found = true;

	if (python->minor < 12 || !python->cpy.layout || (served && served != python))
		return;
#define FIND(result, name, ...) found &= ((name) = python_symbol(python, #name)) != NULL;
	if (!served || runtime != python->runtime) {
		runtime = python->runtime;
		PYTHON_FUNCTIONS(FIND)
		none = python_symbol(python, "_Py_NoneStruct");
		served = found && none ? python : NULL;
	}
	/* The hook serves every interpreter, and lasts until Python is finalised. */
	if (served && !Py_IsInitialized())
		PySys_AddAuditHook(audit, (void *)python);
}
