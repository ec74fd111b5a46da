#include "process/attach/filter.h"

#include <fcntl.h>
#include <glib.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "linux/procfs.h"
#include "wire/seccomp.h"

// clang-format off
#define FATAL(name) "its seccomp filter would kill it for calling " name "\n" \
	"Allow that call; under systemd, in SystemCallFilter=."
#define CALL(name, ...) { FATAL(#name), { SYS_##name, AUDIT_ARCH_X86_64, 0, { __VA_ARGS__ } } },

/* Those of any probe, and those that attaching adds. */
static const struct {
	const char *objection;
	struct seccomp_data data;
} calls[] = {
	CALL(mmap, 0, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)
	CALL(mmap, 0, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS)
	CALL(munmap, 0, 1)
	CALL(rt_sigprocmask, SIG_SETMASK)
	CALL(mprotect, 0, 1, PROT_READ | PROT_WRITE)
	PROBE_CALLS(CALL)
	CALL(tgkill, 0)
	CALL(rt_sigreturn, 0)
};
// clang-format on

static uint32_t calculate(unsigned operation, uint32_t a, uint32_t b)
{
	// clang-format off
	switch (operation) {
	case BPF_ADD: return a + b;
	case BPF_SUB: return a - b;
	case BPF_MUL: return a * b;
	case BPF_DIV: return b ? a / b : 0;
	case BPF_AND: return a & b;
	case BPF_OR: return a | b;
	case BPF_XOR: return a ^ b;
	case BPF_LSH: return a << (b & 31);
	case BPF_RSH: return a >> (b & 31);
	default: return -a;
	}
	// clang-format on
}

static uint32_t jump_length(struct sock_filter step, uint32_t a, uint32_t b)
{
	unsigned test = BPF_OP(step.code);
	if (test == BPF_JA)
		return step.k;
	bool holds = test == BPF_JEQ   ? a == b
	             : test == BPF_JGT ? a > b
	             : test == BPF_JGE ? a >= b
	                               : a & b;
	return holds ? step.jt : step.jf;
}

static uint32_t load(struct sock_filter step, const struct seccomp_data *data,
                     const uint32_t *memory)
{
	uint32_t value = BPF_MODE(step.code) == BPF_LEN ? sizeof(*data) : step.k;
	if (BPF_MODE(step.code) == BPF_MEM)
		value = memory[step.k % BPF_MEMWORDS];
	if (BPF_MODE(step.code) == BPF_ABS && step.k <= sizeof(*data) - sizeof(value))
		memcpy(&value, (const char *)data + step.k, sizeof(value));
	return value;
}

/* Classic BPF, whose jumps only go forward. */
static uint32_t run(const struct sock_filter *program, size_t length,
                    const struct seccomp_data *data)
{
	uint32_t a = 0, x = 0, memory[BPF_MEMWORDS] = { 0 };
	for (size_t at = 0; at < length; at++) {
		struct sock_filter step = program[at];
		uint32_t operand = BPF_SRC(step.code) == BPF_X ? x : step.k;
		// clang-format off
		switch (BPF_CLASS(step.code)) {
		case BPF_LD: a = load(step, data, memory); break;
		case BPF_LDX: x = load(step, data, memory); break;
		case BPF_ST: memory[step.k % BPF_MEMWORDS] = a; break;
		case BPF_STX: memory[step.k % BPF_MEMWORDS] = x; break;
		case BPF_ALU: a = calculate(BPF_OP(step.code), a, operand); break;
		case BPF_JMP: at += jump_length(step, a, operand); break;
		case BPF_RET: return BPF_RVAL(step.code) == BPF_A ? a : step.k;
		default: a = x = BPF_MISCOP(step.code) == BPF_TAX ? a : x; break;
		}
		// clang-format on
	}
	return SECCOMP_RET_KILL_PROCESS;
}

static bool exceeds_ours(int tid, const char *key)
{
	return procfs_status(tid, key, 10) > procfs_status(getpid(), key, 10);
}

static bool is_unknown(int tid)
{
	/* Linux counts them from 5.9 on. */
	return (exceeds_ours(tid, "Seccomp") || exceeds_ours(tid, "Seccomp_filters")) &&
	       ptrace(PTRACE_SECCOMP_GET_FILTER, tid, 0, NULL) < 0;
}

const char *filter_objection(int tid)
{
	if (is_unknown(tid))
		return "it has a seccomp filter that treadle may not read, and that might kill it\n"
		       "Attach as root from outside any sandbox, or start it under treadle.";

	struct sock_filter program[BPF_MAXINSNS];
	for (long index = 0, length;
	     (length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, program)) > 0; index++) {
		for (size_t i = 0; i < G_N_ELEMENTS(calls); i++) {
			uint32_t action =
				run(program, length, &calls[i].data) & SECCOMP_RET_ACTION_FULL;
			if (action == SECCOMP_RET_KILL_PROCESS ||
			    action == SECCOMP_RET_KILL_THREAD || action == SECCOMP_RET_TRAP)
				return calls[i].objection;
		}
	}
	return NULL;
}
