/*
 * usage: embed LIBPYTHON SOURCE
 * Loads Python with dlopen, twice over, and has three threads of its own call into it in turn.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

static void *library;
static const char *source;

#define CALL(type, name, ...) ((type)dlsym(library, name))(__VA_ARGS__)

static void *call_in(void *unused)
{
	int state = CALL(int (*)(void), "PyGILState_Ensure");

	CALL(int (*)(const char *), "PyRun_SimpleString", source);
	CALL(void (*)(int), "PyGILState_Release", state);
	return unused;
}

int main(int argc, char **argv)
{
	if (argc != 3 || !(library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL)))
		return 2;
	source = argv[2];
	for (int life = 0; life < 2; life++) {
		CALL(void (*)(void), "Py_Initialize");
		void *saved = CALL(void *(*)(void), "PyEval_SaveThread");
		for (int i = 0; i < 3; i++) {
			pthread_t thread;
			pthread_create(&thread, NULL, call_in, NULL);
			pthread_join(thread, NULL);
		}
		CALL(void (*)(void *), "PyEval_RestoreThread", saved);
		CALL(void (*)(void), "Py_Finalize");
	}
	return puts("done") < 0;
}
