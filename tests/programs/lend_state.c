/*
 * usage: lend_state LIBPYTHON
 * Starts Python, and lends its thread state to another thread, as hosts with a thread pool do.
 * The first thread goes on making system calls of its own.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

static void *library;
static atomic_bool borrowed, done;

#define CALL(type, name, ...) ((type)dlsym(library, name))(__VA_ARGS__)

static void *borrow(void *state)
{
	CALL(void (*)(void *), "PyEval_RestoreThread", state);
	borrowed = 1;
	CALL(int (*)(const char *), "PyRun_SimpleString",
	     "import time\n"
	     "def borrowed(depth): return depth and borrowed(depth - 1)\n"
	     "end = time.monotonic() + 0.3\n"
	     "while time.monotonic() < end: borrowed(90)\n");
	CALL(void *(*)(void), "PyEval_SaveThread");
	done = 1;
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc != 2 || !(library = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL)))
		return 2;
	CALL(void (*)(void), "Py_Initialize");
	pthread_create(&thread, NULL, borrow, CALL(void *(*)(void), "PyEval_SaveThread"));
	while (!borrowed)
		;
	while (!done)
		usleep(50);
	pthread_join(thread, NULL);
	return puts("done") < 0;
}
