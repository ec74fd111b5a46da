/* Native calls that compute for so many milliseconds: in an exported function, and a hidden one. */
#include <time.h>

#define GRIND(ms)                                                                                  \
	for (clock_t end = clock() + (ms) * (CLOCKS_PER_SEC / 1000); clock() < end;)               \
		for (volatile int turn = 0; turn < 100000; turn++)

void grind(int ms)
{
	GRIND(ms);
}

static __attribute__((noinline)) void hidden(int ms)
{
	GRIND(ms);
}

void grind_unnamed(int ms)
{
	hidden(ms);
}
