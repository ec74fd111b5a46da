/* usage: kernel_allows perf|ptrace   Exits with 0 if a user's tool may use that here. */
#include <linux/perf_event.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static int try_perf(void)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
		                        .size = sizeof(attr),
		                        .config = PERF_COUNT_SW_DUMMY,
		                        .exclude_kernel = 1,
		                        .exclude_hv = 1,
		                        .context_switch = 1 };

	return syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0) < 0;
}

/* From a child, since Yama is stricter about any process but one's own descendant. */
static int try_ptrace(void)
{
	int status = 1;

	if (!fork())
		_exit(ptrace(PTRACE_SEIZE, getppid(), NULL, NULL) != 0);
	wait(&status);
	return status != 0;
}

int main(int argc, char **argv)
{
	return argc == 2 && !strcmp(argv[1], "perf") ? try_perf() : try_ptrace();
}
