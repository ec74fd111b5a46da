/*
 * The part of CPython's ABI that the module uses. Python.h would fix the size of an object's head,
 * which is larger in a free-threaded build, and one binary has to serve every build from 3.8 on.
 * So objects are opaque here, and that size is asked for when the module loads.
 */
#pragma once

#include <sys/types.h>

typedef struct PyObject PyObject;

enum {
	METH_NOARGS = 0x4,
	METH_O = 0x8,
	METH_FASTCALL = 0x80,

	Py_tp_call = 50,
	Py_tp_dealloc = 52,
	Py_tp_methods = 64,
	Py_tp_new = 65,

	Py_mod_exec = 2,
	Py_mod_multiple_interpreters = 3, /* from 3.12 */
	Py_mod_gil = 4,                   /* from 3.13 */

	Py_TPFLAGS_DEFAULT = 1 << 18,
	Py_TPFLAGS_UNICODE_SUBCLASS = 1 << 28,
};

#define Py_MOD_PER_INTERPRETER_GIL_SUPPORTED ((void *)2)
#define Py_MOD_GIL_NOT_USED ((void *)1)

struct py_method {
	const char *name;
	void *function;
	int flags;
	const char *doc;
};

struct py_slot {
	int slot;
	void *value;
};

struct py_type_spec {
	const char *name;
	int size, item_size;
	unsigned flags;
	struct py_slot *slots;
};

/* PyModuleDef, after its object head. */
struct py_module_def {
	void *init;
	ssize_t index;
	PyObject *copy;
	const char *name, *doc;
	ssize_t state_size;
	struct py_method *methods;
	struct py_slot *slots;
	void *traverse, *clear, *free;
};

#pragma GCC visibility push(default)

extern PyObject PyBaseObject_Type, *PyExc_TypeError;
extern PyObject py_none __asm__("_Py_NoneStruct");

void Py_IncRef(PyObject *object);
void Py_DecRef(PyObject *object);
PyObject *PyBool_FromLong(long value);
char *PyBytes_AsString(PyObject *bytes);
PyObject *PyContext_CopyCurrent(void);
int PyContext_Enter(PyObject *context);
int PyContext_Exit(PyObject *context);
PyObject *PyContext_New(void);
void PyErr_Clear(void);
PyObject *PyErr_Format(PyObject *type, const char *format, ...);
PyObject *PyImport_ImportModule(const char *name);
ssize_t PyLong_AsSsize_t(PyObject *number);
PyObject *PyModuleDef_Init(void *definition);
int PyModule_AddObject(PyObject *module, const char *name, PyObject *value);
void *PyModule_GetState(PyObject *module);
PyObject *PyObject_CallMethod(PyObject *object, const char *name, const char *format, ...);
void PyObject_Free(void *memory);
PyObject *PyObject_GetAttrString(PyObject *object, const char *name);
PyObject *PySys_GetObject(const char *name);
void *PyThreadState_Get(void);
PyObject *PyType_FromSpec(struct py_type_spec *spec);
PyObject *PyType_GenericAlloc(PyObject *type, ssize_t items);
unsigned long PyType_GetFlags(PyObject *type);
PyObject *PyUnicode_AsEncodedString(PyObject *text, const char *encoding, const char *errors);
const char *PyUnicode_AsUTF8AndSize(PyObject *text, ssize_t *size);

#pragma GCC visibility pop
