#include "capture/native/unwind.h"

#include <dwarf.h>

#include "linux/remote_memory.h"

/* DWARF's numbers. */
enum base {
#ifdef __x86_64__
	FRAME_POINTER = 6,
	STACK_POINTER = 7,
#else
	FRAME_POINTER = 29,
	STACK_POINTER = 31,
#endif
	CALLERS_STACK = 256, /* its stack pointer before the call */
	NOWHERE,
};

enum {
	WORD = 8,
	PROLOGUE_BYTES = 64,
	ROWS_MAX = 32,
	SEARCH_BYTES = 2048,
};

struct location {
	uint64_t base, offset;
};

/* How to get from a function to its caller. */
struct rule {
	struct location stack, return_address, frame_pointer;
	bool indirect;  /* `stack` is where that address is stored */
	bool signal;    /* the caller was interrupted, and made no call */
	uint64_t start; /* of the code for which it holds */
};

struct registers {
	uint64_t stack_pointer, frame_pointer, callers_stack;
};

static struct location location_of(const Dwarf_Op *step)
{
	if (step->atom == DW_OP_bregx)
		return (struct location){ step->number, step->number2 };
	if (step->atom >= DW_OP_breg0 && step->atom <= DW_OP_breg31)
		return (struct location){ step->atom - DW_OP_breg0, step->number };
	if (step->atom == DW_OP_plus_uconst)
		return (struct location){ CALLERS_STACK, step->number };
	return (struct location){ step->atom == DW_OP_call_frame_cfa ? CALLERS_STACK : NOWHERE, 0 };
}

static struct location saved_register(Dwarf_Frame *frame, int number)
{
	Dwarf_Op room[3], *steps;
	size_t count;

	if (dwarf_frame_register(frame, number, room, &steps, &count) || !count || count > 2)
		return (struct location){ NOWHERE, 0 };
	return location_of(&steps[count - 1]);
}

static bool read_rule(struct library *library, uint64_t address, struct rule *rule)
{
	g_autofree Dwarf_Frame *frame = library ? library_frame(library, address) : NULL;
	Dwarf_Op *steps;
	size_t count;

	if (!frame || dwarf_frame_cfa(frame, &steps, &count) || !count)
		return false;
	rule->return_address =
		saved_register(frame, dwarf_frame_info(frame, &rule->start, NULL, &rule->signal));
	rule->frame_pointer = saved_register(frame, FRAME_POINTER);
	rule->indirect = count == 2 && steps[1].atom == DW_OP_deref;
	rule->stack =
		count == 1U + rule->indirect ? location_of(steps) : (struct location){ NOWHERE, 0 };
	return true;
}

/* 0 when its base is unknown. */
static uint64_t evaluate(struct location location, const struct registers *registers)
{
	uint64_t base = location.base == STACK_POINTER   ? registers->stack_pointer
	                : location.base == FRAME_POINTER ? registers->frame_pointer
	                : location.base == CALLERS_STACK ? registers->callers_stack
	                                                 : 0;
	return base ? base + location.offset : 0;
}

static uint64_t load(const struct unwind_start *start, uint64_t address)
{
	uint64_t word;

	return address && start->read(start->context, address, &word, sizeof(word)) ? word : 0;
}

/* The bytes that a function with a frame pointer reserves for its variables: `sub $N, %rsp`. */
static uint64_t bytes_of_variables(int tid, const struct code_address *code, struct rule rule)
{
	uint8_t prologue[PROLOGUE_BYTES + 4];

	/* Only between `push %rbp` and `mov %rsp, %rbp` does the rule read so. */
	for (int i = 0; rule.stack.base != STACK_POINTER || rule.stack.offset != 2 * WORD; i++) {
		if (i == ROWS_MAX || !read_rule(code->library, rule.start - 1, &rule))
			return 0;
	}
	uint64_t ran = code->in_library - rule.start;
	if (!remote_read(tid, code->address - ran, prologue, sizeof(prologue)))
		return 0;
	for (const uint8_t *at = prologue; at + 3 < prologue + MIN(ran, PROLOGUE_BYTES); at++) {
		int32_t bytes;

		memcpy(&bytes, at + 3, sizeof(bytes));
		if (!memcmp(at, "\x48\x83\xec", 3))
			return MAX((int8_t)bytes, 0);
		if (!memcmp(at, "\x48\x81\xec", 3))
			return MAX(bytes, 0);
	}
	return 0;
}

static bool follows_call(struct code_map *map, int tid, uint64_t address)
{
	uint8_t before[7];

	if (!code_map_find(map, address).mapping ||
	    !remote_read(tid, address - sizeof(before), before, sizeof(before)))
		return false;
	for (size_t i = 0; i + 1 < sizeof(before); i++) {
		if (before[i] == 0xff && (before[i + 1] & 0x38) == 0x10)
			return true;
	}
	return before[2] == 0xe8;
}

/*
 * The kernel does not give a blocked thread's frame pointer. It follows from the first return
 * address above the function's variables, among which old ones may lie about.
 */
static uint64_t search_frame_pointer(struct code_map *map, const struct unwind_start *start,
                                     const struct code_address *code, const struct rule *rule,
                                     uint64_t stack_pointer)
{
	uint64_t first = stack_pointer + bytes_of_variables(start->tid, code, *rule);

	for (uint64_t at = (first + 2 * WORD - 1) & -(2 * WORD); at < first + SEARCH_BYTES;
	     at += 2 * WORD) {
		if (follows_call(map, start->tid, load(start, at + WORD)))
			return at + WORD - rule->return_address.offset - rule->stack.offset;
	}
	return 0;
}

/* Moves the registers to the caller's, and returns its address; 0 at the end. */
static uint64_t step(struct code_map *map, const struct unwind_start *start,
                     struct native_trace *trace, struct registers *registers)
{
	const struct code_address *code = &trace->frames[trace->count];
	struct rule rule = {
		.stack = { FRAME_POINTER, 2 * WORD },
		.return_address = { CALLERS_STACK, -WORD },
		.frame_pointer = { CALLERS_STACK, -2 * WORD },
	};
	bool described = read_rule(code->library, code->in_library, &rule);

	trace->whole = rule.return_address.base == NOWHERE;
	if (described && rule.stack.base == FRAME_POINTER && !rule.indirect &&
	    !registers->frame_pointer)
		registers->frame_pointer =
			search_frame_pointer(map, start, code, &rule, registers->stack_pointer);
	registers->callers_stack = evaluate(rule.stack, registers);
	if (rule.indirect)
		registers->callers_stack = load(start, registers->callers_stack);
	/* A signal's handler may run on another stack. */
	if (registers->callers_stack <= registers->stack_pointer && !rule.signal)
		return 0;

	uint64_t address = load(start, evaluate(rule.return_address, registers));
	if (!address || (!described && !follows_call(map, start->tid, address)))
		return 0;
	if (rule.frame_pointer.base != NOWHERE)
		registers->frame_pointer = load(start, evaluate(rule.frame_pointer, registers));
	registers->stack_pointer = registers->callers_stack;
	return address - !rule.signal;
}

/* False when it met an address that the mappings do not have. */
static bool walk(struct code_map *map, const struct unwind_start *start, struct native_trace *trace)
{
	struct registers registers = { start->stack_pointer, start->frame_pointer, 0 };
	uint64_t address = start->program_counter;

	trace->start = *start;
	trace->whole = false;
	for (trace->count = 0; address && trace->count < NATIVE_FRAMES_MAX; trace->count++) {
		struct code_address *code = &trace->frames[trace->count];

		*code = code_map_find(map, address);
		if (!code->mapping)
			return false;
		trace->stack_pointers[trace->count] = registers.stack_pointer;
		address = step(map, start, trace, &registers);
	}
	return true;
}

void unwind(struct code_map *map, const struct unwind_start *start, struct native_trace *trace)
{
	if (!walk(map, start, trace) && code_map_refresh(map))
		walk(map, start, trace);
}
