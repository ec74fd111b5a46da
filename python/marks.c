/* treadle._marks: the span object. Nothing in it changes after it is made, so it needs no lock. */
#include <sys/prctl.h>

#include "cpython_abi.h"
#include "wire/mark.h"

enum {
	HEAD_WORDS_MAX = 8,
	STATE_WORDS_MAX = 64,
};

/* Found when the module first loads, and the same for every interpreter of the process. */
static size_t head_words;   /* of any object; the last is its type */
static size_t context_word; /* of a thread state, the one that points to its current context */

static PyObject *type_of(PyObject *object)
{
	return ((PyObject **)object)[head_words - 1];
}

static PyObject **name_of(PyObject *span)
{
	return (PyObject **)span + head_words;
}

static bool is_text(PyObject *object)
{
	return PyType_GetFlags(type_of(object)) & Py_TPFLAGS_UNICODE_SUBCLASS;
}

static PyObject *new_reference(PyObject *object)
{
	Py_IncRef(object);
	return object;
}

/*
 * Each thread, task and greenlet has a context of its own for its context variables, so the
 * context's address tells which of them a thread is running.
 */
static const uintptr_t *current_task(void)
{
	const uintptr_t *context = (const uintptr_t *)PyThreadState_Get() + context_word;

	/* A thread or greenlet gets its context at the first use. */
	if (!*context) {
		Py_DecRef(PyContext_CopyCurrent());
		PyErr_Clear();
	}
	return context;
}

/* A task enters its context for each of its steps. The flag follows three pointers. */
static bool is_entered(PyObject *context)
{
	return *(const int *)((void **)context + head_words + 3);
}

/* Never raises: a program must behave the same whether or not it is recorded. */
static void mark(enum mark_action action, PyObject *span, PyObject *name)
{
	mark_hook *probe = mark_find_probe();
	PyObject *escaped = NULL;

	if (!probe || !probe(&(struct mark){ .action = MARK_ASK }))
		return;
	const char *text = name ? PyUnicode_AsUTF8AndSize(name, NULL) : NULL;
	if (name && !text) {
		PyErr_Clear();
		escaped = PyUnicode_AsEncodedString(name, "utf-8", "backslashreplace");
		PyErr_Clear();
		text = escaped ? PyBytes_AsString(escaped) : "";
	}
	const uintptr_t *task = current_task();
	probe(&(struct mark){ action, span, text, task, *task && is_entered((PyObject *)*task) });
	Py_DecRef(escaped);
}

static PyObject *span_enter(PyObject *span, PyObject *unused)
{
	mark(MARK_BEGIN, span, *name_of(span));
	return new_reference(span);
}

static PyObject *span_exit(PyObject *span, PyObject *const *arguments, ssize_t count)
{
	mark(MARK_END, span, NULL);
	return new_reference(&py_none);
}

static PyObject *span_end_as(PyObject *span, PyObject *name)
{
	mark(MARK_END, span, is_text(name) ? name : NULL);
	return new_reference(&py_none);
}

/* Wrapping a generator or a coroutine function takes Python's own syntax. */
static PyObject *decorate(PyObject *name, PyObject *arguments)
{
	PyObject *module = PyImport_ImportModule("treadle._decorator");
	PyObject *wrapper =
		module ? PyObject_CallMethod(module, "decorate", "OO", name, arguments) : NULL;

	Py_DecRef(module);
	return wrapper;
}

static PyObject *span_call(PyObject *span, PyObject *arguments, PyObject *keywords)
{
	return decorate(*name_of(span), arguments);
}

static PyObject *span_refuse_new(PyObject *type, PyObject *arguments, PyObject *keywords)
{
	return PyErr_Format(PyExc_TypeError, "make a span with treadle.span(name)");
}

static void span_dealloc(PyObject *span)
{
	PyObject *type = type_of(span);

	Py_DecRef(*name_of(span));
	PyObject_Free(span);
	Py_DecRef(type);
}

static PyObject *module_span(PyObject *module, PyObject *name)
{
	if (!is_text(name))
		return PyErr_Format(
			PyExc_TypeError,
			"a span's name must be a str, not %R: write treadle.span(\"name\")",
			type_of(name));
	PyObject *span = PyType_GenericAlloc(*(PyObject **)PyModule_GetState(module), 0);
	if (span)
		*name_of(span) = new_reference(name);
	return span;
}

static PyObject *module_is_recording(PyObject *module, PyObject *unused)
{
	mark_hook *probe = mark_find_probe();

	return PyBool_FromLong(probe && probe(&(struct mark){ .action = MARK_ASK }));
}

/* Fails where there is no Yama, which then needs no leave. */
static PyObject *module_allow_tracer(PyObject *module, PyObject *pid)
{
	prctl(PR_SET_PTRACER, PyLong_AsSsize_t(pid), 0, 0, 0);
	return new_reference(&py_none);
}

/* No header gives its place in every version, so enter a context and look for it. */
static bool find_context_word(void)
{
	PyObject *context = PyContext_New(), **state = PyThreadState_Get();
	size_t word = 0;

	if (!context || PyContext_Enter(context)) {
		Py_DecRef(context);
		return false;
	}
	while (word < STATE_WORDS_MAX && state[word] != context)
		word++;
	context_word = word % STATE_WORDS_MAX;
	bool left = !PyContext_Exit(context);
	Py_DecRef(context);
	return left;
}

static int module_exec(PyObject *module)
{
	static struct py_method methods[] = {
		{ "__enter__", span_enter, METH_NOARGS, NULL },
		{ "__exit__", span_exit, METH_FASTCALL, NULL },
		{ "end_as", span_end_as, METH_O, "Ends the span under another name." },
		{ 0 },
	};
	struct py_slot slots[] = { { Py_tp_new, span_refuse_new },
		                   { Py_tp_dealloc, span_dealloc },
		                   { Py_tp_call, span_call },
		                   { Py_tp_methods, methods },
		                   { 0 } };
	struct py_type_spec spec = { "treadle.Span", (int)((head_words + 1) * sizeof(void *)), 0,
		                     Py_TPFLAGS_DEFAULT, slots };
	PyObject *type = find_context_word() ? PyType_FromSpec(&spec) : NULL;

	if (!type)
		return -1;
	*(PyObject **)PyModule_GetState(module) = new_reference(type);
	return PyModule_AddObject(module, "Span", type);
}

static void module_free(PyObject *module)
{
	Py_DecRef(*(PyObject **)PyModule_GetState(module));
}

__attribute__((visibility("default"))) PyObject *PyInit__marks(void);

PyObject *PyInit__marks(void)
{
	static struct py_method functions[] = {
		{ "span", module_span, METH_O,
		  "span(name, /)\n--\n\nMarks a piece of work, as a `with` block or a decorator." },
		{ "is_recording", module_is_recording, METH_NOARGS,
		  "is_recording()\n--\n\nWhether treadle is recording this process now." },
		{ "allow_tracer", module_allow_tracer, METH_O, NULL },
		{ 0 },
	};
	/* The newest first, since a version refuses the slots that came after it. */
	static struct py_slot slots[] = {
		{ Py_mod_gil, Py_MOD_GIL_NOT_USED },
		{ Py_mod_multiple_interpreters, Py_MOD_PER_INTERPRETER_GIL_SUPPORTED },
		{ Py_mod_exec, module_exec },
		{ 0 },
	};
	static struct {
		void *head[HEAD_WORDS_MAX];
		struct py_module_def fields;
	} module = { .fields = { .name = "treadle._marks",
		                 .state_size = sizeof(PyObject *),
		                 .methods = functions,
		                 .free = module_free } };

	if (!head_words) {
		PyObject *size = PyObject_GetAttrString(&PyBaseObject_Type, "__basicsize__");
		if (!size)
			return NULL;
		size_t words = PyLong_AsSsize_t(size) / sizeof(void *);
		ssize_t minor = PyLong_AsSsize_t(PySys_GetObject("hexversion")) >> 16 & 0xff;
		Py_DecRef(size);
		module.fields.slots = slots + (minor < 13) + (minor < 12);
		/* None's head, but for its type, is that of any static object. */
		for (size_t i = 0; i + 1 < words; i++)
			module.head[HEAD_WORDS_MAX - words + i] = ((void *volatile *)&py_none)[i];
		head_words = words;
	}
	return PyModuleDef_Init(module.head + HEAD_WORDS_MAX - head_words);
}
