/* usage: refuse CALL[,CALL...] COMMAND...   Runs the command with those calls failing. */
#include <errno.h>
#include <seccomp.h>
#include <string.h>
#include <unistd.h>

#ifndef ACTION
#define ACTION SCMP_ACT_ERRNO(EPERM)
#endif

int main(int argc, char **argv)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

	if (argc < 3)
		return 2;
	for (char *call; (call = strsep(&argv[1], ","));)
		if (seccomp_rule_add(filter, ACTION, seccomp_syscall_resolve_name(call), 0))
			return 2;
	if (seccomp_load(filter))
		return 2;
	execvp(argv[2], argv + 2);
	return 127;
}
