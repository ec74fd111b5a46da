#include "process/attach/refusal.h"

#include <errno.h>
#include <linux/capability.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "linux/procfs.h"

#define ADD_CAPABILITY                                                                             \
	"In a container, add the capability: docker run --cap-add SYS_PTRACE, or SYS_PTRACE in "   \
	"the pod's securityContext."

int ptrace_scope(void)
{
	g_autofree char *text = NULL;
	if (!g_file_get_contents("/proc/sys/kernel/yama/ptrace_scope", &text, NULL, NULL))
		return 0;
	return (int)g_ascii_strtoll(text, NULL, 10);
}

static bool refuse_traced(int pid, int tracer, GError **error)
{
	g_autofree char *name = procfs_file(tracer, "comm", NULL);
	g_autofree char *shown = text_printable(name ? g_strchomp(name) : "unknown");
	return refuse(error, pid,
	              "it is already traced by process %d (%s)\n"
	              "Detach that debugger or tracer, then try again.",
	              tracer, shown);
}

static bool refuse_without_capability(int pid, int scope, GError **error)
{
	uid_t owner = procfs_status(pid, "Uid", 10);
	const char *remedy = geteuid() ? "Run treadle with sudo." : ADD_CAPABILITY;
	if (owner != geteuid()) {
		const struct passwd *user = getpwuid(owner);
		g_autofree char *name =
			user ? g_strdup(user->pw_name) : g_strdup_printf("%u", owner);
		return refuse(
			error, pid,
			"it belongs to another user (%s), and treadle lacks CAP_SYS_PTRACE\n%s",
			name, remedy);
	}
	if (scope)
		return refuse(error, pid,
		              "kernel.yama.ptrace_scope is %d, and treadle lacks CAP_SYS_PTRACE\n"
		              "%s Or allow it for all: sysctl kernel.yama.ptrace_scope=0",
		              scope, remedy);
	return refuse(
		error, pid,
		"it has changed user, holds rights that treadle does not, or forbids tracing, "
		"and treadle lacks CAP_SYS_PTRACE\n%s",
		remedy);
}

bool refusal_explain(int pid, int tid, int errno_value, GError **error)
{
	if (procfs_status(pid, "Tgid", 10) < 0)
		return refuse(error, pid,
		              "there is no such process\nFind its id with: pgrep -a python");
	if (errno_value == ESRCH || procfs_status(pid, "VmSize", 10) < 0)
		return refuse(
			error, pid,
			"it has ended, or is a kernel thread\nFind another with: pgrep -a python");
	if (errno_value != EPERM && errno_value != EACCES && errno_value != ENOSYS)
		return refuse(error, pid, "%s\n" START_IT_INSTEAD, g_strerror(errno_value));

	int tracer = (int)procfs_status(tid, "TracerPid", 10), scope = ptrace_scope();
	if (tracer > 0)
		return refuse_traced(pid, tracer, error);
	if (scope >= 3)
		return refuse(error, pid,
		              "kernel.yama.ptrace_scope is 3, which forbids it until the next "
		              "boot\n" START_IT_INSTEAD);
	/* Opening its memory takes the same rights as tracing it, but another system call. */
	if (errno_value != EACCES && procfs_status(getpid(), "Seccomp", 10) > 0)
		return refuse(error, pid, "a seccomp filter forbids ptrace\n" ADD_CAPABILITY);
	if (!(procfs_status(getpid(), "CapEff", 16) >> CAP_SYS_PTRACE & 1))
		return refuse_without_capability(pid, scope, error);
	return refuse(error, pid,
	              "a security module or a user namespace forbids ptrace\n"
	              "Run treadle as root on the host, or look for a denial in: dmesg");
}
