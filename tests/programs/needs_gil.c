/* An extension that does not say that it is safe without the GIL. */
#include <Python.h>

static PyModuleDef definition = { PyModuleDef_HEAD_INIT, "needs_gil" };

PyMODINIT_FUNC PyInit_needs_gil(void)
{
	return PyModuleDef_Init(&definition);
}
