/* usage: bind_refuse_thread TID COMMAND...   The command may bind any thread but that one. */
#include <errno.h>
#include <seccomp.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

	if (argc < 3 ||
	    seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(sched_setaffinity), 1,
	                     SCMP_A0_32(SCMP_CMP_EQ, atoi(argv[1]))) ||
	    seccomp_load(filter))
		return 2;
	execvp(argv[2], argv + 2);
	return 127;
}
