/*
 * usage: unload LIBPYTHON
 * Runs Python, unloads it and starts a thread, as a host of plug-ins does. Then again, with Python
 * partly over its old addresses where the kernel obliges, and once more. Another thread makes
 * system calls all the while.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define CALL(type, name, ...) ((type)dlsym(library, name))(__VA_ARGS__)

enum {
	SHIFT = 2 << 20
};

static void *idle(void *unused)
{
	return unused;
}

static void *keep_calling(void *unused)
{
	for (char byte; read(-1, &byte, 1);)
		continue;
	return unused;
}

static void run_thread(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, idle, NULL);
	pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
	/* So that no stack, library or arena comes between the two places. */
	pthread_create(&(pthread_t){ 0 }, NULL, keep_calling, NULL);
	run_thread();
	dlopen("libm.so.6", RTLD_NOW);
	dlopen("libz.so.1", RTLD_NOW);
	dlopen("libexpat.so.1", RTLD_NOW);
	setenv("PYTHONMALLOC", "malloc", 1);
	void *above = mmap(NULL, SHIFT, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (int life = 0; life < 3; life++) {
		void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
		if (!library)
			return 2;
		CALL(void (*)(void), "Py_Initialize");
		CALL(int (*)(const char *), "PyRun_SimpleString",
		     "import os\nfor _ in range(5000): os.stat('/')");
		CALL(void (*)(void), "Py_Finalize");
		dlclose(library);
		if (!life)
			munmap(above, SHIFT);
		run_thread();
	}
	return puts("done") < 0;
}
