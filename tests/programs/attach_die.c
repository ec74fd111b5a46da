/* Preloaded into treadle: kills it just after its Nth ptrace call, where N is $DIE_AFTER. */
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

long ptrace(long request, long tid, long address, long data)
{
	static int calls;
	long (*next)(long, long, long, long) = dlsym(RTLD_NEXT, "ptrace");
	long result = next(request, tid, address, data);
	const char *last = getenv("DIE_AFTER");
	if (last && ++calls == atoi(last))
		kill(getpid(), SIGKILL);
	return result;
}
