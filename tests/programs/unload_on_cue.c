/*
 * usage: unload_on_cue LIBPYTHON
 * Unloads its Python after a line of input, and goes on to make calls in a new thread.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#define CALL(type, name, ...) ((type)dlsym(library, name))(__VA_ARGS__)

static void *nap(void *unused)
{
	usleep(1000);
	return unused;
}

int main(int argc, char **argv)
{
	void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
	pthread_t thread;

	if (!library)
		return 2;
	CALL(void (*)(void), "Py_Initialize");
	CALL(int (*)(const char *), "PyRun_SimpleString", "print('ready', flush=True); input()");
	CALL(void (*)(void), "Py_Finalize");
	dlclose(library);
	pthread_create(&thread, NULL, nap, NULL);
	pthread_join(thread, NULL);
	puts("unloaded");
	fflush(stdout);
	while (getchar() != EOF)
		nap(NULL);
	return puts("done") < 0;
}
