#include "process/attach/context.h"

#ifdef __x86_64__

#include <cpuid.h>
#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <ucontext.h>

enum {
	/* The kernel's own codes for "start again", which a tracer sees as the call's result. */
	ERESTARTSYS = 512,
	ERESTARTNOINTR = 513,
	ERESTARTNOHAND = 514,
	ERESTART_RESTARTBLOCK = 516,

	SYSCALL_BYTES = 2,
	CODE_SEGMENT_64 = 0x33,
	GET_RSEQ_CONFIGURATION = 0x420f,

	XSAVE_NOTE = 464, /* struct _fpx_sw_bytes */
	XSAVE_FEATURES = 512,
	XSAVE_MINIMUM = 576,
	FRAME_HAS_XSAVE_AND_SS = 7,
};

/* Where each of the XSAVE area's components ends. */
static uint32_t component_end[64];

void context_prepare(void)
{
	unsigned known, size, offset, unused;
	if (component_end[0] || !__get_cpuid_count(0xd, 0, &known, &unused, &unused, &unused))
		return;
	component_end[0] = XSAVE_MINIMUM;
	for (unsigned i = 2; i < 32; i++) {
		if (known >> i & 1 && __get_cpuid_count(0xd, i, &size, &offset, &unused, &unused))
			component_end[i] = offset + size;
	}
}

/* These fail with EINTR after any stop. Started again, they would wait their whole time anew. */
static bool has_relative_timeout(long number, const uint64_t arguments[6])
{
	switch (number) {
	case SYS_epoll_wait:
	case SYS_epoll_pwait:
		return (int)arguments[3] >= 0;
	case SYS_rt_sigtimedwait:
		return arguments[2];
	case SYS_epoll_pwait2:
	case SYS_semtimedop:
		return arguments[3];
	default:
		return false;
	}
}

static bool is_plain_wait(long number)
{
	static const short calls[] = {
		SYS_futex,       SYS_nanosleep,     SYS_clock_nanosleep, SYS_restart_syscall,
		SYS_poll,        SYS_ppoll,         SYS_select,          SYS_pselect6,
		SYS_read,        SYS_readv,         SYS_recvfrom,        SYS_recvmsg,
		SYS_accept,      SYS_accept4,       SYS_wait4,           SYS_waitid,
		SYS_pause,       SYS_rt_sigsuspend, SYS_rt_sigtimedwait, SYS_epoll_wait,
		SYS_epoll_pwait, SYS_epoll_pwait2,  SYS_semop,           SYS_semtimedop,
	};
	for (size_t i = 0; i < G_N_ELEMENTS(calls); i++) {
		if (calls[i] == number)
			return true;
	}
	return false;
}

bool context_restarts_exactly(long number, const uint64_t arguments[6])
{
	/* A receive that wants all of its bytes returns the part that it has. */
	bool partial = (number == SYS_recvfrom && arguments[3] & MSG_WAITALL) ||
	               (number == SYS_recvmsg && arguments[2] & MSG_WAITALL);
	return is_plain_wait(number) && !partial && !has_relative_timeout(number, arguments);
}

static void restart_interrupted_call(struct user_regs_struct *registers)
{
	long number = (long)registers->orig_rax;
	const uint64_t arguments[6] = { registers->rdi, registers->rsi, registers->rdx,
		                        registers->r10 };
	bool sends = number == SYS_write || number == SYS_writev || number == SYS_sendto ||
	             number == SYS_sendmsg;
	/* This code still becomes EINTR if a signal's handler runs first. */
	if ((long)registers->rax == -EINTR && number != SYS_restart_syscall &&
	    (sends || is_plain_wait(number)) && !has_relative_timeout(number, arguments))
		registers->rax = -ERESTARTNOHAND;
}

/* The kernel would abort a restartable sequence at this stop, but will not see it on return. */
static void abort_sequence(struct user_regs_struct *registers, const struct remote_process *process,
                           int tid)
{
	struct {
		uint64_t area;
		uint32_t size, signature, flags, padding;
	} configuration = { 0 };
	struct {
		uint64_t version, start, length, abort;
	} sequence;
	ptrace((int)GET_RSEQ_CONFIGURATION, tid, sizeof(configuration), &configuration);
	uint64_t current = configuration.area ? process_word(process, configuration.area + 8) : 0;
	if (current && process_read(process, current, &sequence, sizeof(sequence)) &&
	    registers->rip - sequence.start < sequence.length)
		registers->rip = sequence.abort;
}

bool context_save(struct context *context, const struct remote_process *process, int tid)
{
	struct iovec extended = { context->extended, sizeof(context->extended) };
	if (ptrace(PTRACE_GETREGS, tid, 0, &context->registers) ||
	    ptrace(PTRACE_GETSIGMASK, tid, sizeof(context->blocked), &context->blocked) ||
	    ptrace(PTRACE_GETREGSET, tid, NT_X86_XSTATE, &extended) ||
	    context->registers.cs != CODE_SEGMENT_64)
		return false;
	context->extended_size = extended.iov_len;
	restart_interrupted_call(&context->registers);
	abort_sequence(&context->registers, process, tid);
	return !ptrace(PTRACE_SETREGS, tid, 0, &context->registers);
}

bool context_restore_extended(struct context *context, int tid)
{
	struct iovec extended = { context->extended, context->extended_size };
	return !ptrace(PTRACE_SETREGSET, tid, NT_X86_XSTATE, &extended);
}

/* The registers go last: until then, the thread would still find its way back by itself. */
bool context_restore(struct context *context, int tid)
{
	return !ptrace(PTRACE_SETSIGMASK, tid, sizeof(context->blocked), &context->blocked) &&
	       !ptrace(PTRACE_SETREGS, tid, 0, &context->registers);
}

/* They step back onto the interrupted call. */
struct user_regs_struct context_resumed(const struct context *context)
{
	struct user_regs_struct in = context->registers;
	long code = (long)in.orig_rax >= 0 ? -(long)in.rax : 0;
	if (code == ERESTARTSYS || code == ERESTARTNOINTR || code == ERESTARTNOHAND) {
		in.rax = in.orig_rax;
		in.rip -= SYSCALL_BYTES;
	} else if (code == ERESTART_RESTARTBLOCK) {
		in.rax = -EINTR; /* it also forgets the time that was left */
	}
	return in;
}

static void fill_registers(struct sigcontext *out, struct user_regs_struct in)
{
	// clang-format off
	*out = (struct sigcontext){
		.r8 = in.r8, .r9 = in.r9, .r10 = in.r10, .r11 = in.r11, .r12 = in.r12, .r13 = in.r13,
		.r14 = in.r14, .r15 = in.r15, .rdi = in.rdi, .rsi = in.rsi, .rbp = in.rbp,
		.rbx = in.rbx, .rdx = in.rdx, .rax = in.rax, .rcx = in.rcx, .rsp = in.rsp,
		.rip = in.rip, .eflags = in.eflags, .cs = in.cs, .__pad0 = in.ss,
	};
	// clang-format on
}

/* As a signal would leave it: only the components in use, between two marks. */
static size_t fill_extended(uint8_t *out, const struct context *context)
{
	struct _fpx_sw_bytes note = { .magic1 = FP_XSTATE_MAGIC1, .xstate_size = XSAVE_MINIMUM };
	memcpy(&note.xstate_bv, context->extended + XSAVE_FEATURES, sizeof(note.xstate_bv));
	note.xstate_bv |= 3;
	for (unsigned i = 0; i < G_N_ELEMENTS(component_end); i++) {
		if (note.xstate_bv >> i & 1)
			note.xstate_size = MAX(note.xstate_size, component_end[i]);
	}
	note.xstate_size = MIN(note.xstate_size, context->extended_size);
	note.extended_size = note.xstate_size + FP_XSTATE_MAGIC2_SIZE;
	memcpy(out, context->extended, note.xstate_size);
	memcpy(out + XSAVE_NOTE, &note, sizeof(note));
	memcpy(out + note.xstate_size, &(uint32_t){ FP_XSTATE_MAGIC2 }, FP_XSTATE_MAGIC2_SIZE);
	return note.extended_size;
}

uint64_t context_push(const struct context *context, const struct remote_process *process,
                      uint64_t top, uint64_t return_address)
{
	uint8_t extended[sizeof(context->extended) + FP_XSTATE_MAGIC2_SIZE];
	size_t size = fill_extended(extended, context);
	uint64_t extended_at = (top - size) & ~UINT64_C(63);

	struct {
		uint64_t return_address, flags, link;
		stack_t alternate_stack;
		struct sigcontext registers;
		uint64_t blocked;
		siginfo_t unused;
	} frame = {
		.return_address = return_address,
		.flags = FRAME_HAS_XSAVE_AND_SS,
		/* The kernel skips a setting that is not valid, which keeps the thread's own. */
		.alternate_stack.ss_flags = SS_ONSTACK | SS_DISABLE,
		.blocked = context->blocked,
	};
	fill_registers(&frame.registers, context_resumed(context));
	frame.registers.__fpstate_word = extended_at;
	uint64_t frame_at = ((extended_at - sizeof(frame)) & ~UINT64_C(15)) - 8;

	return process_write(process, extended_at, extended, size) &&
	                       process_write(process, frame_at, &frame, sizeof(frame))
	               ? frame_at
	               : 0;
}

#endif
