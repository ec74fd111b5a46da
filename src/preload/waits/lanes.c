#include "preload/waits/lanes.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/common/libc.h"
#include "preload/common/ring_file.h"

enum {
	BLOCKS_BACKED_AT_ONCE = 16,
	LOST_BETWEEN_CHECKS = 1 << 12,
	ASKING_MS_MAX = 5000,
};

struct waits *waits;

static bool make_private_memory(void)
{
	void *memory = mmap(NULL, sizeof(*waits), PROT_READ | PROT_WRITE,
	                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (memory == MAP_FAILED)
		return false;
	madvise(memory, sizeof(*waits), MADV_WIPEONFORK);
	__atomic_store_n(&waits, memory, __ATOMIC_RELEASE);
	return true;
}

void lanes_open(const struct python *python)
{
	KEEP_ERRNO;
	size_t size = ring_file_allowed(sizeof(struct wait_ring));
	size_t blocks_at = offsetof(struct wait_ring, blocks);

	lanes_close();
	if (size < blocks_at + WAIT_BLOCK_BYTES || (!waits && !make_private_memory()))
		return;
	/* The keys that are known were told to another recorder. */
	if (waits->memory)
		memset(waits->known_stacks, 0, sizeof(waits->known_stacks));
	int file = ring_file_create(&waits->memory, sizeof(struct wait_ring), size);
	if (file < 0)
		return;

	struct wait_ring *ring = waits->memory;
	ring->version = WAIT_RING_VERSION;
	ring->pid = getpid();
	ring->major = python->major;
	ring->minor = python->minor;
	ring->free_threaded = python->free_threaded;
	ring->has_stacks = python->cpy.layout != NULL;
	waits->python = python;
	waits->blocks = (size - blocks_at) / WAIT_BLOCK_BYTES;
	waits->blocks_backed = 0;
	/* Every thread's first hint leads to the first lane. */
	if (ring_file_send(file, ring_file_back(ring, offsetof(struct wait_ring, lanes[1]))))
		__atomic_store_n(&waits->ring, ring, __ATOMIC_RELEASE);
	else
		ring_file_discard(ring, sizeof(*ring));
}

void lanes_close(void)
{
	KEEP_ERRNO;
	struct wait_ring *ring =
		waits ? __atomic_exchange_n(&waits->ring, NULL, __ATOMIC_ACQ_REL) : NULL;

	if (ring)
		ring_file_discard(ring, sizeof(*ring));
}

void lanes_follow(const struct python *from, const struct python *to)
{
	if (waits && waits->python == from)
		waits->python = to;
}

void lanes_leave_ended_python(void)
{
	KEEP_ERRNO;
	const struct python *python = waits ? waits->python : NULL;

	if (!python || !python->may_be_unloaded || !python->is_finalizing ||
	    !python->is_finalizing())
		return;
	__atomic_store_n(&waits->python, NULL, __ATOMIC_SEQ_CST);
	/* Not for ever: a signal handler may have jumped out of a thread's question. */
	for (int ms = 0; ms < ASKING_MS_MAX && __atomic_load_n(&waits->asking, __ATOMIC_SEQ_CST);
	     ms++)
		syscall(SYS_ppoll, NULL, 0, &(struct timespec){ .tv_nsec = 1000000 }, NULL, 0);
}

void lanes_forget_parent(void)
{
	if (waits && waits->memory)
		memset(waits, 0, offsetof(struct waits, stack_buffers));
}

static uintptr_t ask_for_state(const struct python *python)
{
	if (!python || !python->own_state || !python->is_finalizing || python->is_finalizing())
		return 0;
	return (uintptr_t)python->own_state();
}

static uintptr_t registered_state(void)
{
	const struct python *python = waits->python;

	if (!python || !python->may_be_unloaded)
		return ask_for_state(python);
	__atomic_add_fetch(&waits->asking, 1, __ATOMIC_SEQ_CST);
	uintptr_t state = ask_for_state(__atomic_load_n(&waits->python, __ATOMIC_SEQ_CST));
	__atomic_sub_fetch(&waits->asking, 1, __ATOMIC_RELEASE);
	return state;
}

static struct loan *loan_of(uintptr_t state)
{
	return &waits->loans[(state * UINT64_C(0x9e3779b97f4a7c15) >> 40) % LOANS];
}

uintptr_t lanes_own_state(void)
{
	uintptr_t state = registered_state();
	const struct loan *loan = loan_of(state);

	return loan->state == state && loan->borrower != __builtin_thread_pointer() ? 0 : state;
}

void lanes_note_running(uintptr_t state)
{
	if (!lanes_ring())
		return;

	struct loan *loan = loan_of(state);
	if (state != registered_state())
		*loan = (struct loan){ state, __builtin_thread_pointer() };
	else if (loan->state == state)
		loan->state = 0;
}

/* The recorder may have stopped, or died, and then the memory is better given back. */
static void count_loss(struct wait_ring *ring)
{
	uint64_t lost = __atomic_add_fetch(&ring->lost, 1, __ATOMIC_RELAXED);

	if (lost % LOST_BETWEEN_CHECKS == 0 && ring_recorder_is_gone())
		lanes_close();
}

static bool has_stopped(const struct wait_ring *ring)
{
	if (!__atomic_load_n(&ring->stop, __ATOMIC_RELAXED))
		return false;
	lanes_close();
	return true;
}

static unsigned lanes_begun(const struct wait_ring *ring)
{
	unsigned begun = __atomic_load_n(&ring->lanes_begun, __ATOMIC_ACQUIRE);
	return begun < WAIT_LANES ? begun : WAIT_LANES;
}

static void raise_to(unsigned *number, unsigned least)
{
	unsigned seen = __atomic_load_n(number, __ATOMIC_RELAXED);

	while (seen < least && !__atomic_compare_exchange_n(number, &seen, least, true,
	                                                    __ATOMIC_RELEASE, __ATOMIC_RELAXED))
		;
}

static struct wait_lane *claim_lane(struct wait_ring *ring, int tid)
{
	for (unsigned i = 0, begun = lanes_begun(ring); i < WAIT_LANES; i++) {
		struct wait_lane *lane = &ring->lanes[i];
		int nobody = 0;
		if (i >= begun && !ring_file_back(lane, sizeof(*lane)))
			break;
		if (!lane->tid && __atomic_compare_exchange_n(&lane->tid, &nobody, tid, false,
		                                              __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) {
			raise_to(&ring->lanes_begun, i + 1);
			return lane;
		}
	}
	count_loss(ring);
	return NULL;
}

struct wait_lane *lane_find(struct wait_ring *ring, int tid, bool any_thread)
{
	KEEP_ERRNO;
	uintptr_t state = lanes_own_state();
	struct wait_lane *lane = NULL;

	if ((!state && !any_thread) || has_stopped(ring))
		return NULL;
	for (unsigned i = lanes_begun(ring); !lane && i--;)
		lane = ring->lanes[i].tid == tid ? &ring->lanes[i] : NULL;
	if (!lane && !(lane = claim_lane(ring, tid)))
		return NULL;
	lane->state = state;
	waits->lane_hints[(unsigned)tid % LANE_HINTS] = lane - ring->lanes;
	return lane;
}

bool caller_has_lane(void)
{
	real_need();
	return lane_of_caller();
}

/* Threads that race here back the same pages. */
static bool back_blocks(struct wait_ring *ring, unsigned count)
{
	unsigned backed = __atomic_load_n(&waits->blocks_backed, __ATOMIC_ACQUIRE);

	if (count <= backed)
		return true;
	count += BLOCKS_BACKED_AT_ONCE - 1;
	count = count < waits->blocks ? count : waits->blocks;
	if (!ring_file_back(&ring->blocks[backed], (size_t)(count - backed) * WAIT_BLOCK_BYTES))
		return false;
	raise_to(&waits->blocks_backed, count);
	return true;
}

/* Returns its number, or 0. */
static unsigned take_block(struct wait_ring *ring)
{
	for (unsigned word = 0; word < WAIT_BLOCKS / 64; word++) {
		uint64_t taken = __atomic_load_n(&ring->blocks_taken[word], __ATOMIC_RELAXED);
		while (~taken) {
			unsigned bit = __builtin_ctzll(~taken), number = word * 64 + bit + 1;
			if (number > waits->blocks || !back_blocks(ring, number))
				return 0;
			taken = __atomic_fetch_or(&ring->blocks_taken[word], UINT64_C(1) << bit,
			                          __ATOMIC_ACQUIRE);
			if (!(taken >> bit & 1))
				return number;
		}
	}
	return 0;
}

static bool append(struct wait_ring *ring, struct wait_lane *lane, const struct wait_record *record,
                   const void *text)
{
	unsigned size = wait_record_size(record->text_size), number = lane->last_block;
	struct wait_block *block =
		number && number <= waits->blocks_backed ? &ring->blocks[number - 1] : NULL;
	uint32_t used = block ? __atomic_load_n(&block->used, __ATOMIC_RELAXED) : 0;

	if (size > sizeof(block->records))
		return false;
	if (!block || used > sizeof(block->records) - size) {
		if (has_stopped(ring) || !(number = take_block(ring)))
			return false;
		__atomic_store_n(block ? &block->next : &lane->first_block, number,
		                 __ATOMIC_RELEASE);
		lane->last_block = number;
		block = &ring->blocks[number - 1];
		used = 0;
	}
	memcpy(block->records + used, record, sizeof(*record));
	if (record->text_size)
		memcpy(block->records + used + sizeof(*record), text, record->text_size);
	__atomic_store_n(&block->used, used + size, __ATOMIC_RELEASE);
	return true;
}

bool lane_put(struct wait_lane *lane, const struct wait_record *record, const void *text)
{
	struct wait_ring *ring = lanes_ring();
	bool written = false;

	if (!ring)
		return false;
	/* A signal handler may have interrupted this very thread in the middle of a record. */
	if (!lane->writing) {
		lane->writing = true;
		__atomic_signal_fence(__ATOMIC_SEQ_CST);
		written = append(ring, lane, record, text);
		__atomic_signal_fence(__ATOMIC_SEQ_CST);
		lane->writing = false;
	}
	if (!written)
		count_loss(ring);
	return written;
}

void lane_end_wait(const struct wait_record *wait, const void *text)
{
	struct wait_lane *lane = lane_of_caller();

	/* A ring that was opened meanwhile never saw it begin. */
	if (!lane || lane->current.time != wait->time)
		return;
	lane_put(lane, wait, text);
	lane_hide(lane);
}

void lanes_note_birth(int tid)
{
	struct wait_ring *ring = lanes_ring();

	if (ring)
		ring->births[(unsigned)tid % WAIT_BIRTHS] =
			(struct thread_birth){ tid, ring_clock(settings.cycles) };
}
