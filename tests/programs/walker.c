/* The walker as a library that a Python program calls on itself, with the GIL held. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

#include "runtimes/cpython/cpython.h"

enum {
	DEPTH = 2000,
};

static struct cpy python;
static struct cpy_frame frames[DEPTH];
static char text[DEPTH * 200];

static bool read_self(void *context, uint64_t address, void *out, size_t size)
{
	struct iovec local = { out, size }, remote = { (void *)address, size };
	return process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == (ssize_t)size;
}

bool configure(int minor, bool free_threaded, bool through_reader)
{
	python.layout = cpy_layout_find(3, minor, free_threaded);
	python.read = through_reader ? read_self : NULL;
	return python.layout;
}

/* One "FILE\tFUNCTION\tLINE" a line, and then "..." if there were more than `max`. */
const char *stack(uint64_t state, int max)
{
	bool deeper;
	int count = cpy_walk(&python, state, frames, max, &deeper);
	char *end = text;
	for (int i = 0; i < count; i++) {
		struct cpy_place place;
		if (!cpy_describe(&python, frames[i], &place))
			return NULL;
		end += sprintf(end, "%s\t%s\t%d\n", place.file, place.function, place.line);
	}
	sprintf(end, "%s", deeper ? "..." : "");
	return count < 0 ? NULL : text;
}

uint64_t fingerprint_of(uint64_t state)
{
	bool deeper;
	return cpy_fingerprint(&python, frames, cpy_walk(&python, state, frames, DEPTH, &deeper));
}

int line_at(uint64_t code, int offset)
{
	struct cpy_place place;
	return cpy_describe(&python, (struct cpy_frame){ code, offset }, &place) ? place.line : -1;
}

const char *thread_name(uint64_t state)
{
	return cpy_thread_name(&python, state, text) ? text : NULL;
}

const char *starting_thread_name(uint64_t state)
{
	return cpy_starting_thread_name(&python, state, text) ? text : NULL;
}

static struct {
	uint64_t state;
	int (*holds_gil)(void);
	char *name;
} starter;

void on_thread_start(uint64_t state, int (*holds_gil)(void), char *name)
{
	starter = (typeof(starter)){ state, holds_gil, name };
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                   void *argument)
{
	if (starter.state && starter.holds_gil())
		cpy_starting_thread_name(&python, starter.state, starter.name);
	typeof(pthread_create) *next = dlsym(RTLD_NEXT, "pthread_create");
	return next(thread, attributes, run, argument);
}

int collecting(uint64_t runtime, uint64_t state)
{
	const int *flag = (int *)cpy_collecting_address(&python, runtime, state);
	return flag ? *flag : -1;
}

void repeat(uint64_t state, int times, bool names)
{
	while (times--) {
		volatile uint64_t kept =
			names ? (uintptr_t)thread_name(state) : fingerprint_of(state);
		(void)kept;
	}
}
