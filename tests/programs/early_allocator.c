/* A program whose allocator reads a file as it starts, and must not be entered meanwhile. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void *__libc_malloc(size_t size);

void *malloc(size_t size)
{
	static enum {
		NEW,
		STARTING,
		READY
	} volatile stage;
	char setting;

	if (stage == STARTING)
		abort();
	if (stage == NEW) {
		stage = STARTING;
		(void)!read(open("/dev/null", O_RDONLY), &setting, 1);
		stage = READY;
	}
	return __libc_malloc(size);
}

/* As the constructor of a library would, which comes before the probe's. */
static void allocate_early(void)
{
	void *volatile memory = malloc(1);

	free(memory);
}

__attribute__((used, section(".preinit_array"))) static void (*const early)(void) = allocate_early;

int main(void)
{
	return puts("done") < 0;
}
