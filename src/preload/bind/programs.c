/*
 * Hooks on starting programs, so that none inherits a bound thread's one CPU. The C library's
 * variants call each other directly, so each needs a hook of its own.
 */
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "preload/bind/busy.h"
#include "preload/bind/slot.h"
#include "preload/common/libc.h"

/* Looked up ahead of time, because the child of a vfork must not enter the loader. */
static struct {
	__typeof__(execve) *execve, *execvpe;
	__typeof__(execv) *execv, *execvp;
	__typeof__(fexecve) *fexecve;
	__typeof__(system) *system;
	__typeof__(popen) *popen;
	__typeof__(posix_spawn) *spawn, *spawnp;
} next;

__attribute__((constructor)) static void find_next(void)
{
	KEEP_ERRNO;

	if (next.spawnp)
		return;
	next.execve = NEXT(execve);
	next.execvpe = NEXT(execvpe);
	next.execv = NEXT(execv);
	next.execvp = NEXT(execvp);
	next.fexecve = NEXT(fexecve);
	next.system = NEXT(system);
	next.popen = NEXT(popen);
	/* The versions from before 2.15 run bad programs under sh. */
	next.spawn = libc_next_version("posix_spawn", "GLIBC_2.15");
	next.spawnp = libc_next_version("posix_spawnp", "GLIBC_2.15");
}

#define CALL_NEXT(name, ...)                                                                       \
	({                                                                                         \
		find_next();                                                                       \
		busy_undo();                                                                       \
		int slot = slot_step_out();                                                        \
		__auto_type result = next.name(__VA_ARGS__);                                       \
		slot_step_in(slot);                                                                \
		result;                                                                            \
	})

HOOK int execve(const char *path, char *const argv[], char *const environment[])
{
	return CALL_NEXT(execve, path, argv, environment);
}

HOOK int execvpe(const char *file, char *const argv[], char *const environment[])
{
	return CALL_NEXT(execvpe, file, argv, environment);
}

HOOK int execv(const char *path, char *const argv[])
{
	return CALL_NEXT(execv, path, argv);
}

HOOK int execvp(const char *file, char *const argv[])
{
	return CALL_NEXT(execvp, file, argv);
}

HOOK int fexecve(int fd, char *const argv[], char *const environment[])
{
	return CALL_NEXT(fexecve, fd, argv, environment);
}

/* Runs `first` and the words after it, up to a NULL, with execv or execvp, or else execve. */
static int exec_list(__typeof__(execv) *exec, const char *path, const char *first, va_list rest)
{
	size_t count = 1;
	va_list counted;

	va_copy(counted, rest);
	for (const char *word = first; word; word = va_arg(counted, const char *))
		count++;
	va_end(counted);

	char **argv = __builtin_alloca(count * sizeof(*argv));
	argv[0] = (char *)first;
	for (size_t i = 1; i < count; i++)
		argv[i] = va_arg(rest, char *);
	return exec ? exec(path, argv) : execve(path, argv, va_arg(rest, char **));
}

#define LIST_HOOK(name, exec)                                                                      \
	HOOK int name(const char *path, const char *first, ...)                                    \
	{                                                                                          \
		va_list rest;                                                                      \
		va_start(rest, first);                                                             \
		int result = exec_list(exec, path, first, rest);                                   \
		va_end(rest);                                                                      \
		return result;                                                                     \
	}

LIST_HOOK(execl, execv)
LIST_HOOK(execlp, execvp)
LIST_HOOK(execle, NULL)

HOOK int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                     const posix_spawnattr_t *attributes, char *const argv[],
                     char *const environment[])
{
	return CALL_NEXT(spawn, pid, path, actions, attributes, argv, environment);
}

HOOK int posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
                      const posix_spawnattr_t *attributes, char *const argv[],
                      char *const environment[])
{
	return CALL_NEXT(spawnp, pid, file, actions, attributes, argv, environment);
}

HOOK int system(const char *command)
{
	return CALL_NEXT(system, command);
}

HOOK FILE *popen(const char *command, const char *mode)
{
	return CALL_NEXT(popen, command, mode);
}
