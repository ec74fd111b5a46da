#include "process/attach/remote_call.h"

#include <errno.h>

#ifdef __x86_64__

#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "linux/procfs.h"
#include "process/attach/context.h"
#include "process/attach/filter.h"
#include "process/attach/refusal.h"
#include "wire/attach.h"

enum {
	PATIENCE_SECONDS = 3,
	ATTEMPTS = 8,
	THREADS_EXAMINED_MAX = 64,
	DIRECTION_AND_TRAP_FLAGS = 0x500,
};

struct remote_thread {
	const struct remote_process *process;
	const GArray *libraries;
	remote_work *errand;
	void *errand_context;
	uint64_t syscall_and_return, sigreturn; /* code that the C library already has */

	int tid;
	struct context context;
	uint64_t frame;
	enum stop {
		STOP_GONE,
		STOP_INTERRUPT,
		STOP_SYSCALL,
		STOP_FAULT,
		STOP_DONE,
	} stop;
	int refusal;           /* errno */
	const char *objection; /* of its seccomp filters */
	bool calling, ran;
};

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))
/* A fault that finds its signal blocked costs the program its handler. */
static const uint64_t fault_signals = SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) |
                                      SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) |
                                      SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS);

/* Waits for the next stop, and passes on any signal of the program's own with `resume`. */
static enum stop await_stop(struct remote_thread *thread, int resume)
{
	for (;;) {
		siginfo_t info;
		/* A stop that is left unclaimed keeps its signal, should treadle die now. */
		pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
		int failed =
			waitid(P_PID, thread->tid, &info, WEXITED | WSTOPPED | WNOWAIT | __WALL);
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
		if (failed || info.si_code != CLD_TRAPPED)
			return thread->stop = STOP_GONE;
		int number = info.si_status;
		if (number >> 8 == PTRACE_EVENT_STOP)
			return thread->stop = STOP_INTERRUPT;
		if (number == (SIGTRAP | 0x80))
			return thread->stop = STOP_SYSCALL;
		if (thread->frame && fault_signals & SIGNAL_BIT(number) &&
		    !ptrace(PTRACE_GETSIGINFO, thread->tid, 0, &info) && info.si_code > 0)
			return thread->stop = STOP_FAULT;
		if (thread->calling && number == ATTACH_DONE_SIGNAL &&
		    !ptrace(PTRACE_GETSIGINFO, thread->tid, 0, &info) && info.si_code == SI_TKILL &&
		    ptrace(PTRACE_PEEKUSER, thread->tid, offsetof(struct user, regs.orig_rax), 0) ==
		            SYS_tgkill)
			return thread->stop = STOP_DONE;
		/* Any stop uses up an interrupt. */
		if (resume == PTRACE_CONT && !thread->calling)
			ptrace(PTRACE_INTERRUPT, thread->tid, 0, 0);
		ptrace(resume, thread->tid, 0, (long)number);
	}
}

static bool run_to_syscall(struct remote_thread *thread, struct user_regs_struct *registers)
{
	do {
		if (ptrace(PTRACE_SYSCALL, thread->tid, 0, 0))
			return false;
	} while (await_stop(thread, PTRACE_SYSCALL) == STOP_INTERRUPT);
	return thread->stop == STOP_SYSCALL && !ptrace(PTRACE_GETREGS, thread->tid, 0, registers);
}

static struct user_regs_struct registers_to_enter(const struct remote_thread *thread, uint64_t code)
{
	struct user_regs_struct registers = thread->context.registers;
	registers.rip = code;
	registers.rsp = thread->frame;
	registers.orig_rax = -1; /* no call to restart, and none to go on with */
	registers.eflags &= ~DIRECTION_AND_TRAP_FLAGS;
	return registers;
}

/* Leaves the thread where PTRACE_INTERRUPT stops it, about to restore itself. */
static bool park(struct remote_thread *thread)
{
	struct user_regs_struct registers = registers_to_enter(thread, thread->sigreturn);
	registers.rsp += 8;
	if (ptrace(PTRACE_SETREGS, thread->tid, 0, &registers))
		return false;
	return thread->stop == STOP_INTERRUPT ||
	       (!ptrace(PTRACE_INTERRUPT, thread->tid, 0, 0) &&
	        !ptrace(PTRACE_CONT, thread->tid, 0, 0) &&
	        await_stop(thread, PTRACE_CONT) == STOP_INTERRUPT);
}

int64_t remote_syscall(struct remote_thread *thread, long number, const uint64_t arguments[6])
{
	struct user_regs_struct registers = registers_to_enter(thread, thread->syscall_and_return);
	registers.rax = number;
	registers.rdi = arguments[0];
	registers.rsi = arguments[1];
	registers.rdx = arguments[2];
	registers.r10 = arguments[3];
	registers.r8 = arguments[4];
	registers.r9 = arguments[5];
	bool entered = !ptrace(PTRACE_SETREGS, thread->tid, 0, &registers) &&
	               run_to_syscall(thread, &registers);
	if (!entered || !run_to_syscall(thread, &registers))
		return -ESRCH;
	/* A seccomp trap leaves the call's number as its result. */
	return (long)registers.rax == number ? -EPERM : (int64_t)registers.rax;
}

bool remote_call(struct remote_thread *thread, uint64_t function, uint64_t argument)
{
	struct user_regs_struct registers = registers_to_enter(thread, function);
	registers.rdi = argument;
	if (ptrace(PTRACE_SETREGS, thread->tid, 0, &registers))
		return false;
	/* It runs freely: a stop at each of its system calls would hold up the whole program. */
	thread->calling = true;
	while (!ptrace(PTRACE_CONT, thread->tid, 0, 0) &&
	       await_stop(thread, PTRACE_CONT) == STOP_INTERRUPT)
		continue;
	thread->calling = false;
	return thread->stop == STOP_DONE;
}

static bool in_libraries(const struct remote_thread *thread, uint64_t address)
{
	for (unsigned i = 0; i < thread->libraries->len; i++) {
		if (object_holds(&g_array_index(thread->libraries, struct object, i), address))
			return true;
	}
	return false;
}

static void use_stopped_thread(struct remote_thread *thread)
{
	int tid = thread->tid;
	/* The id may have gone to another process, or the process to another program. */
	if (!process_is_same(thread->process) ||
	    (syscall(SYS_tgkill, thread->process->pid, tid, 0) && errno == ESRCH))
		return;
	if (!context_save(&thread->context, thread->process, tid))
		return;
	if ((thread->objection = filter_objection(tid)))
		return;
	/* Other runtimes, such as Go's, have stacks with no room below them. */
	if (tid != thread->process->pid && !in_libraries(thread, thread->context.registers.rip))
		return;
	thread->frame = context_push(&thread->context, thread->process, thread->sigreturn);
	if (!thread->frame || !park(thread))
		return;
	/* Signals stay pending, so they still interrupt the call that they would have. */
	uint64_t blocked = ~(fault_signals | SIGNAL_BIT(ATTACH_DONE_SIGNAL));
	if (!ptrace(PTRACE_SETSIGMASK, tid, sizeof(blocked), &blocked)) {
		thread->errand(thread, thread->errand_context);
		thread->ran = true;
	}
	if (park(thread))
		context_restore(&thread->context, tid);
}

/* The kernel lets go of a tracee when the tracing thread ends, even if it never stopped. */
static void *trace(void *argument)
{
	struct remote_thread *thread = argument;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
	/* Without this option, a tracer's death at a system call would leave a fatal SIGTRAP. */
	if (ptrace(PTRACE_SEIZE, thread->tid, 0, (long)PTRACE_O_TRACESYSGOOD) ||
	    ptrace(PTRACE_INTERRUPT, thread->tid, 0, 0)) {
		thread->refusal = errno;
		return NULL;
	}
	if (await_stop(thread, PTRACE_CONT) == STOP_INTERRUPT)
		use_stopped_thread(thread);
	ptrace(PTRACE_DETACH, thread->tid, 0, 0);
	return NULL;
}

static bool trace_in_time(struct remote_thread *thread)
{
	pthread_attr_t attributes;
	sigset_t all;
	pthread_t tracer;
	sigfillset(&all);
	pthread_attr_init(&attributes);
	pthread_attr_setsigmask_np(&attributes, &all);
	int failure = pthread_create(&tracer, &attributes, trace, thread);
	pthread_attr_destroy(&attributes);
	if (failure) {
		thread->refusal = failure;
		return true;
	}
	struct timespec deadline;
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += PATIENCE_SECONDS;
	if (!pthread_timedjoin_np(tracer, NULL, &deadline))
		return true;
	pthread_cancel(tracer);
	pthread_join(tracer, NULL);
	return false;
}

/* /proc/TID/syscall is "NUMBER ARGUMENT*6 STACK PC" for a thread that is asleep in a call. */
static bool sleeps_harmlessly(const struct remote_thread *thread, int tid)
{
	g_autofree char *text = procfs_file(tid, "syscall", NULL);
	if (!text || !g_ascii_isdigit(*text))
		return false;
	uint64_t fields[9];
	char *at = text;
	for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
		fields[i] = g_ascii_strtoull(at, &at, 0);
	return context_restarts_exactly((long)fields[0], fields + 1) &&
	       in_libraries(thread, fields[8]);
}

/*
 * A sleeping thread will not miss the time. The main thread is the last choice, because Python
 * needs its signals to arrive there, and the kernel sends them elsewhere while it is stopped.
 */
static int choose_thread(const struct remote_thread *thread, int attempt)
{
	int pid = thread->process->pid;
	g_autoptr(GArray) threads = procfs_threads(pid);
	for (unsigned i = 0; attempt < ATTEMPTS / 2 && i < MIN(threads->len, THREADS_EXAMINED_MAX);
	     i++) {
		int tid = g_array_index(threads, int, (i + attempt) % threads->len);
		if (tid != pid && sleeps_harmlessly(thread, tid))
			return tid;
	}
	return pid;
}

static uint64_t find_code(const GArray *libraries, const char *bytes, size_t size)
{
	uint64_t address = 0;
	for (unsigned i = 0; i < libraries->len && !address; i++)
		address =
			object_find_code(&g_array_index(libraries, struct object, i), bytes, size);
	return address;
}

static bool can_be_remote_thread(int pid, GError **error)
{
	g_autofree char *status = procfs_file(pid, "status", NULL);
	if (procfs_status(pid, "TracerPid", 10) > 0)
		return refusal_explain(pid, pid, EPERM, error);
	if (procfs_status(pid, "Seccomp", 10) == SECCOMP_MODE_STRICT)
		return refuse(error, pid, "it runs under strict seccomp\nRecord it without that.");
	if (status && strstr(status, "\nx86_Thread_features:\tshstk"))
		return refuse(error, pid, "it runs with a shadow stack\n" START_IT_INSTEAD);
	return true;
}

bool remote_run(const struct remote_process *process, const GArray *libraries, remote_work *errand,
                void *context, GError **error)
{
	/* `syscall; ret`, and `mov $SYS_rt_sigreturn, %rax; syscall`. */
	static const char call[] = "\x0f\x05\xc3", sigreturn[] = "\x48\xc7\xc0\x0f\0\0\0\x0f\x05";
	int pid = process->pid;
	if (!can_be_remote_thread(pid, error))
		return false;
	struct remote_thread *thread = &(struct remote_thread){
		.process = process,
		.libraries = libraries,
		.errand = errand,
		.errand_context = context,
	};
	thread->syscall_and_return = find_code(libraries, call, sizeof(call) - 1);
	thread->sigreturn = find_code(libraries, sigreturn, sizeof(sigreturn) - 1);
	if (!thread->syscall_and_return || !thread->sigreturn)
		return refuse(error, pid,
		              "its C library is not one that treadle knows\n" START_IT_INSTEAD);
	context_prepare();

	for (int attempt = 0; attempt < ATTEMPTS && !thread->ran && !thread->objection; attempt++) {
		thread->tid = choose_thread(thread, attempt);
		thread->frame = 0;
		thread->refusal = 0;
		if (!trace_in_time(thread))
			return refuse(error, pid,
			              "its thread %d did not answer within %d s\n"
			              "It may be frozen, or waiting for a disk. Try again later.",
			              thread->tid, PATIENCE_SECONDS);
	}
	if (thread->ran)
		return true;
	if (thread->objection)
		return refuse(error, pid, "%s", thread->objection);
	if (thread->refusal || thread->stop == STOP_GONE)
		return refusal_explain(pid, thread->tid, thread->refusal ? thread->refusal : ESRCH,
		                       error);
	return refuse(error, pid, "none of its threads had room on its stack\nTry again.");
}

#else

bool remote_run(const struct remote_process *process, const GArray *libraries, remote_work *errand,
                void *context, GError **error)
{
	g_return_val_if_reached(false);
}

int64_t remote_syscall(struct remote_thread *thread, long number, const uint64_t arguments[6])
{
	g_return_val_if_reached(-ENOSYS);
}

bool remote_call(struct remote_thread *thread, uint64_t function, uint64_t argument)
{
	g_return_val_if_reached(false);
}

#endif
