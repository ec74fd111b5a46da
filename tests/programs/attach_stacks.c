/*
 * Waits on small stacks that have other data right below them. Each function goes on until its
 * input ends, and returns how many bytes of that data, or of its own frames, were changed.
 */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

enum {
	NEIGHBOUR = 32 << 10,
	STACK = 32 << 10,
	LEFT = 512,
	PATTERN = 0xaa,
};

static unsigned char *bottom;
static int changed;

static int count_changed(const volatile unsigned char *bytes, size_t size)
{
	int count = 0;

	for (size_t i = 0; i < size; i++)
		count += bytes[i] != PATTERN;
	return count;
}

static void wait_for_the_end(void)
{
	struct pollfd input = { STDIN_FILENO, POLLIN, 0 };

	while (poll(&input, 1, -1) < 1)
		continue;
}

static void use_up_the_stack(void)
{
	size_t size = (unsigned char *)__builtin_frame_address(0) - bottom - LEFT;
	unsigned char *used = memset(__builtin_alloca(size), PATTERN, size);

	changed = write(STDOUT_FILENO, "ready\n", 6) != 6;
	wait_for_the_end();
	changed += count_changed(used, size);
}

static int run_fiber(unsigned char *memory)
{
	ucontext_t back, fiber;

	bottom = (unsigned char *)memset(memory, PATTERN, NEIGHBOUR) + NEIGHBOUR;
	getcontext(&fiber);
	fiber.uc_stack = (stack_t){ .ss_sp = bottom, .ss_size = STACK };
	fiber.uc_link = &back;
	makecontext(&fiber, use_up_the_stack, 0);
	swapcontext(&back, &fiber);
	return changed + count_changed(memory, NEIGHBOUR);
}

static unsigned char outside[NEIGHBOUR + STACK];

int in_fiber(void)
{
	return run_fiber(outside);
}

/* This one lies inside the thread's real stack, where no mapping tells its end. */
int in_nested_fiber(void)
{
	unsigned char inside[NEIGHBOUR + STACK];

	return run_fiber(inside);
}

static void handle(int number)
{
	if (number == SIGUSR1)
		use_up_the_stack();
}

/* As in Go, SIGURG has a handler that would run on the same stack. */
int in_handler(void)
{
	struct sigaction action = { .sa_handler = handle, .sa_flags = SA_ONSTACK };

	bottom = (unsigned char *)memset(outside, PATTERN, NEIGHBOUR) + NEIGHBOUR;
	sigaltstack(&(stack_t){ .ss_sp = bottom, .ss_size = STACK }, NULL);
	sigaction(SIGURG, &action, NULL);
	sigaddset(&action.sa_mask, SIGURG);
	sigaction(SIGUSR1, &action, NULL);
	raise(SIGUSR1);
	return changed + count_changed(outside, NEIGHBOUR);
}
