#include "process/attach/remote_call.h"

#include <errno.h>

#ifdef __x86_64__

#include <fcntl.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "linux/procfs.h"
#include "process/attach/detour.h"
#include "process/attach/filter.h"
#include "process/attach/refusal.h"
#include "wire/attach.h"

enum {
	PATIENCE_SECONDS = 3,
	ATTEMPTS = 8,
	THREADS_EXAMINED_MAX = 64,
	STACK_BYTES = 128 << 10,
	DIRECTION_AND_TRAP_FLAGS = 0x500,
};

struct remote_thread {
	const struct remote_process *process;
	const GArray *libraries;
	remote_work *errand;
	void *errand_context;
	uint64_t syscall_and_return, sigreturn; /* code that the C library already has */
	uint64_t caught;                        /* the signals that have handlers */

	int tid;
	struct remote_process writable; /* through this thread's own file in /proc */
	struct context context;
	struct detour detour;
	uint64_t frame;
	uint64_t blocked; /* the signals that it is made to block; 0 until it is borrowed */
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

static bool block_signals(struct remote_thread *thread, uint64_t signals)
{
	thread->blocked = signals;
	return !ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof(signals), &signals);
}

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
		if (thread->blocked && fault_signals & SIGNAL_BIT(number) &&
		    !ptrace(PTRACE_GETSIGINFO, thread->tid, 0, &info) && info.si_code > 0)
			return thread->stop = STOP_FAULT;
		if (thread->calling && number == ATTACH_DONE_SIGNAL &&
		    !ptrace(PTRACE_GETSIGINFO, thread->tid, 0, &info) && info.si_code == SI_TKILL &&
		    ptrace(PTRACE_PEEKUSER, thread->tid, offsetof(struct user, regs.orig_rax), 0) ==
		            SYS_tgkill)
			return thread->stop = STOP_DONE;
		/*
		 * Blocked, it stays pending. A handler must not run now: if the thread was on its
		 * alternate stack, the kernel would take that for free and write over it.
		 */
		if (thread->blocked && fault_signals & SIGNAL_BIT(number))
			block_signals(thread, thread->blocked | SIGNAL_BIT(number));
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

/* Brings the thread to where PTRACE_INTERRUPT stops it, before it runs any instruction. */
static bool interrupt(struct remote_thread *thread)
{
	return thread->stop == STOP_INTERRUPT ||
	       (!ptrace(PTRACE_INTERRUPT, thread->tid, 0, 0) &&
	        !ptrace(PTRACE_CONT, thread->tid, 0, 0) &&
	        await_stop(thread, PTRACE_CONT) == STOP_INTERRUPT);
}

/* Leaves the thread about to restore itself from the frame. */
static bool park(struct remote_thread *thread)
{
	struct user_regs_struct registers = registers_to_enter(thread, thread->sigreturn);
	registers.rsp += 8;
	return !ptrace(PTRACE_SETREGS, thread->tid, 0, &registers);
}

static int64_t make_syscall(struct remote_thread *thread, struct user_regs_struct registers,
                            long number, const uint64_t arguments[6])
{
	registers.orig_rax = -1;
	registers.rax = number;
	registers.rdi = arguments[0];
	registers.rsi = arguments[1];
	registers.rdx = arguments[2];
	registers.r10 = arguments[3];
	registers.r8 = arguments[4];
	registers.r9 = arguments[5];
	/* Signals stay pending, so they still interrupt the call that they would have. */
	bool entered = !ptrace(PTRACE_SETREGS, thread->tid, 0, &registers) &&
	               (thread->blocked || block_signals(thread, ~fault_signals)) &&
	               run_to_syscall(thread, &registers);
	if (!entered || !run_to_syscall(thread, &registers))
		return -ESRCH;
	/* A seccomp trap leaves the call's number as its result. */
	return (long)registers.rax == number ? -EPERM : (int64_t)registers.rax;
}

int64_t remote_syscall(struct remote_thread *thread, long number, const uint64_t arguments[6])
{
	return make_syscall(thread, registers_to_enter(thread, thread->syscall_and_return), number,
	                    arguments);
}

static int64_t detour_syscall(struct remote_thread *thread, long number,
                              const uint64_t arguments[6])
{
	struct user_regs_struct registers = thread->context.registers;
	registers.rip = thread->detour.address;
	return make_syscall(thread, registers, number, arguments);
}

/* It runs freely: a stop at each of its system calls would hold up the whole program. */
static bool run_to_done_signal(struct remote_thread *thread)
{
	uint64_t done = SIGNAL_BIT(ATTACH_DONE_SIGNAL);
	thread->calling = block_signals(thread, thread->blocked & ~done);
	while (thread->calling && !ptrace(PTRACE_CONT, thread->tid, 0, 0) &&
	       await_stop(thread, PTRACE_CONT) == STOP_INTERRUPT)
		continue;
	thread->calling = false;
	return block_signals(thread, thread->blocked | done) && thread->stop == STOP_DONE;
}

/* For a program that uses the signal itself, as Go does. It stays blocked, and is never sent. */
static bool step_to_done_signal(struct remote_thread *thread)
{
	struct user_regs_struct registers;
	while (run_to_syscall(thread, &registers)) {
		if (registers.orig_rax == SYS_tgkill && (int)registers.rdx == ATTACH_DONE_SIGNAL)
			return park(thread) && run_to_syscall(thread, &registers);
	}
	return false;
}

bool remote_call(struct remote_thread *thread, uint64_t function, uint64_t argument)
{
	struct user_regs_struct registers = registers_to_enter(thread, function);
	uint64_t used = thread->context.blocked | thread->caught;
	registers.rdi = argument;
	if (ptrace(PTRACE_SETREGS, thread->tid, 0, &registers))
		return false;
	return used & SIGNAL_BIT(ATTACH_DONE_SIGNAL) ? step_to_done_signal(thread)
	                                             : run_to_done_signal(thread);
}

static bool in_libraries(const struct remote_thread *thread, uint64_t address)
{
	for (unsigned i = 0; i < thread->libraries->len; i++) {
		if (object_holds(&g_array_index(thread->libraries, struct object, i), address))
			return true;
	}
	return false;
}

/* False if the thread could not be brought back onto the detour. */
static bool run_errand(struct remote_thread *thread)
{
	const uint64_t memory[6] = { 0, STACK_BYTES, PROT_READ | PROT_WRITE,
		                     MAP_PRIVATE | MAP_ANONYMOUS, -1 };
	int64_t stack = detour_syscall(thread, SYS_mmap, memory);
	if (stack < 0) {
		if (stack != -ESRCH)
			thread->objection =
				"it could not map memory for a stack\n" START_IT_INSTEAD;
		return true;
	}
	thread->frame = context_push(&thread->context, &thread->writable, stack + STACK_BYTES,
	                             thread->sigreturn);
	if (thread->frame) {
		thread->errand(thread, &thread->writable, thread->errand_context);
		thread->ran = true;
		if (!park(thread) || !context_restore_extended(&thread->context, thread->tid))
			return false;
	}
	return detour_syscall(thread, SYS_munmap, (const uint64_t[6]){ stack, STACK_BYTES }) !=
	       -ESRCH;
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
	/* Another runtime's thread may lack the C library's thread-local data. */
	if (tid != thread->process->pid && !in_libraries(thread, thread->context.registers.rip))
		return;
	if (!detour_write(&thread->detour, &thread->writable, &thread->context)) {
		thread->objection = "the kernel lets no debugger write code "
				    "(proc_mem.force_override)\n" START_IT_INSTEAD;
		return;
	}
	if (run_errand(thread) && interrupt(thread) && context_restore(&thread->context, tid))
		detour_erase(&thread->detour, &thread->writable);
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

static bool sleeps_harmlessly(const struct remote_thread *thread, int tid)
{
	struct task_syscall call;
	return procfs_syscall(thread->process->pid, tid, &call) &&
	       context_restarts_exactly(call.number, call.arguments) &&
	       in_libraries(thread, call.program_counter);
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

/* False if it did not stop in time. */
static bool try_thread(struct remote_thread *thread, int tid)
{
	/* Under proc_mem.force_override=ptrace, only the traced thread's own file can write code.
	 */
	g_autofree char *path = g_strdup_printf("/proc/%d/task/%d/mem", thread->process->pid, tid);
	thread->tid = tid;
	thread->blocked = 0;
	thread->writable = *thread->process;
	thread->writable.memory = open(path, O_RDWR | O_CLOEXEC);
	thread->refusal = thread->writable.memory < 0 ? errno : 0;
	if (thread->refusal)
		return true;
	bool in_time = trace_in_time(thread);
	close(thread->writable.memory);
	return in_time;
}

static bool can_be_borrowed(int pid, GError **error)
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
	if (!can_be_borrowed(pid, error))
		return false;
	struct remote_thread *thread = &(struct remote_thread){
		.process = process,
		.libraries = libraries,
		.errand = errand,
		.errand_context = context,
		.caught = procfs_status(pid, "SigCgt", 16),
	};
	thread->syscall_and_return = find_code(libraries, call, sizeof(call) - 1);
	thread->sigreturn = find_code(libraries, sigreturn, sizeof(sigreturn) - 1);
	if (!thread->syscall_and_return || !thread->sigreturn)
		return refuse(error, pid,
		              "its C library is not one that treadle knows\n" START_IT_INSTEAD);
	if (!detour_find_room(&thread->detour, process))
		return refuse(error, pid,
		              "its code leaves no spare bytes for treadle's\n" START_IT_INSTEAD);
	context_prepare();

	for (int attempt = 0; attempt < ATTEMPTS && !thread->ran && !thread->objection; attempt++) {
		if (!try_thread(thread, choose_thread(thread, attempt)))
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
	return refuse(error, pid, "none of its threads could be borrowed\nTry again.");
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
