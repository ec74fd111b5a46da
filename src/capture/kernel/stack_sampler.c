#include "capture/kernel/stack_sampler.h"

#include <asm/perf_regs.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/units.h"
#include "capture/kernel/perf.h"

/* What the timer can cost a thread in a virtual machine, at a switch and at a tick. */
#define SWITCH_COST (10 * NS_PER_US)
#define TICK_COST (20 * NS_PER_US)
#define BURST_PERIOD NS_PER_MS
#define LONGEST_REST (8 * NS_PER_S)

#ifdef __x86_64__
#define REGISTERS (1 << PERF_REG_X86_BP | 1 << PERF_REG_X86_SP | 1 << PERF_REG_X86_IP)
#else
#define REGISTERS                                                                                  \
	(1ULL << PERF_REG_ARM64_X29 | 1ULL << PERF_REG_ARM64_SP | 1ULL << PERF_REG_ARM64_PC)
#endif

enum {
	SHARE = 200,    /* of the thread's time, one part in this many */
	RING_PAGES = 4, /* room for one sample */
	STACK_BYTES = 12 << 10,
};

/* As perf_event_open(2) lays it out. */
struct sample {
	struct perf_event_header header;
	uint32_t pid, tid;
	uint64_t time, abi;
	uint64_t frame_pointer, stack_pointer, program_counter;
	uint64_t room;
	uint8_t stack[STACK_BYTES];
	uint64_t stack_bytes;
};

struct stack_sampler {
	int fd, tid;
	bool on;
	uint64_t period, burst_at, rest_until;
	double cost; /* of a burst, as a share of its length */
	struct perf_event_mmap_page *page;
	struct sample sample;
};

static size_t mapped_bytes(void)
{
	return (size_t)(RING_PAGES + 1) * getpagesize();
}

struct stack_sampler *stack_sampler_create(int tid)
{
	struct perf_event_attr attributes = {
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = BURST_PERIOD,
		.sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
		.sample_regs_user = REGISTERS,
		.sample_stack_user = STACK_BYTES,
	};
	int fd = perf_open_event(attributes, tid, -1);

	/* For a user who may not sample the kernel, a tick in a system call gives nothing. */
	if (fd < 0 && errno == EACCES) {
		attributes.exclude_kernel = 1;
		fd = perf_open_event(attributes, tid, -1);
	}
	if (fd < 0)
		return NULL;

	void *page = mmap(NULL, mapped_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (page == MAP_FAILED) {
		close(fd);
		return NULL;
	}
	struct stack_sampler *sampler = g_new(struct stack_sampler, 1);
	*sampler = (struct stack_sampler){
		.fd = fd, .tid = tid, .on = true, .period = BURST_PERIOD, .page = page
	};
	return sampler;
}

void stack_sampler_destroy(struct stack_sampler *sampler)
{
	munmap(sampler->page, mapped_bytes());
	close(sampler->fd);
	g_free(sampler);
}

/* PERF_EVENT_IOC_REFRESH would stop it after one sample, but hangs some releases of Linux 6.17. */
static void set_on(struct stack_sampler *sampler, bool on)
{
	if (sampler->on != on)
		ioctl(sampler->fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
	sampler->on = on;
}

void stack_sampler_end_burst(struct stack_sampler *sampler, uint64_t now)
{
	if (!sampler->burst_at || now < sampler->burst_at + 2 * BURST_PERIOD)
		return;
	set_on(sampler, false);
	sampler->rest_until =
		now + MIN((uint64_t)((double)(now - sampler->burst_at) * sampler->cost * SHARE),
	                  LONGEST_REST);
	sampler->burst_at = 0;
}

void stack_sampler_pace(struct stack_sampler *sampler, uint64_t period,
                        const struct task_schedstat *gain, uint64_t elapsed, uint64_t now)
{
	uint64_t switching = gain->slices * SWITCH_COST;
	bool affordable = switching * SHARE <= elapsed;

	if (!affordable && (sampler->burst_at || now < sampler->rest_until))
		return;
	period = affordable ? period : BURST_PERIOD;
	if (sampler->period != period)
		ioctl(sampler->fd, PERF_EVENT_IOC_PERIOD, &period);
	sampler->period = period;
	sampler->burst_at = affordable ? 0 : now;
	uint64_t ticking = gain->running_ns * TICK_COST / BURST_PERIOD;
	sampler->cost = (double)(switching + ticking) / (double)MAX(elapsed, 1);
	set_on(sampler, true);
}

static void copy_out(const struct perf_event_mmap_page *page, uint64_t at, void *out, size_t size)
{
	const char *data = (const char *)page + page->data_offset;
	size_t first = MIN(size, page->data_size - at % page->data_size);

	memcpy(mempcpy(out, data + at % page->data_size, first), data, size - first);
}

static bool read_stack(void *context, uint64_t address, void *out, size_t size)
{
	const struct sample *sample = context;
	uint64_t offset = address - sample->stack_pointer;

	if (offset > sample->stack_bytes || size > sample->stack_bytes - offset)
		return false;
	memcpy(out, sample->stack + offset, size);
	return true;
}

bool stack_sampler_take(struct stack_sampler *sampler, struct unwind_start *start)
{
	struct perf_event_mmap_page *page = sampler->page;
	struct sample *sample = &sampler->sample;
	uint64_t head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE);
	bool found = false;

	for (uint64_t at = page->data_tail; at < head && !found; at += sample->header.size) {
		copy_out(page, at, &sample->header, sizeof(sample->header));
		found = sample->header.type == PERF_RECORD_SAMPLE &&
		        sample->header.size == sizeof(*sample);
		if (found)
			copy_out(page, at, sample, sizeof(*sample));
	}
	__atomic_store_n(&page->data_tail, head, __ATOMIC_RELEASE);
	*start = (struct unwind_start){ sample->program_counter,
		                        sample->stack_pointer,
		                        sample->frame_pointer,
		                        read_stack,
		                        sample,
		                        sampler->tid };
	return found && sample->abi == PERF_SAMPLE_REGS_ABI_64;
}
