#include "capture/kernel/perf.h"

#include <linux/perf_event.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/units.h"
#include "linux/fatal_calls.h"
#include "linux/procfs.h"

enum {
	/* A user may lock 128 pages a CPU, which several recordings may have to share. */
	BUFFER_PAGES = 32,
	MIN_BUFFER_PAGES = 4,
	DESCRIPTORS_MAX = 16384,
	/* Each CPU adds about a microsecond to starting a thread that inherits events. */
	INHERITING_CPUS_MAX = 8,
	/* So many threads may have a buffer of half the usual size; the rest get the smallest. */
	ROOMY_BUFFERS = 64,
	/* Not a divisor of any usual interval, so that samples do not fall in step with one. */
	SAMPLE_PERIOD_NS = 1900000,
};

struct perf_buffer {
	int fd, cpu, tid;
	int followed; /* the one thread whose switches it has, on any CPU; or 0 */
	struct perf_event_mmap_page *page;
	size_t mapped;
};

struct perf {
	uint64_t epoch;   /* on the clock that records bear */
	GArray *switches; /* of struct perf_buffer, one a CPU; unmapped until a thread is followed
	                   */
	GArray *own; /* of struct perf_buffer, one a followed thread, where events are not inherited
	              */
	GArray *samplers;  /* of struct perf_buffer */
	GArray *followers; /* of int: events that write to the buffers of others */
	GArray *records;
	int warmer, warmer_fd; /* see perf_is_ready() */
	bool ready;
};

int perf_open_event(struct perf_event_attr attr, int tid, int cpu)
{
	attr.size = sizeof(attr);
	attr.type = PERF_TYPE_SOFTWARE;
	attr.exclude_hv = 1;
	attr.sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
	attr.sample_id_all = attr.use_clockid = 1;
	attr.clockid = CLOCK_MONOTONIC;
	/* Nobody sleeps on a buffer, so wake-ups would be wasted. */
	attr.watermark = 1;
	attr.wakeup_watermark = UINT32_MAX;
	return syscall(SYS_perf_event_open, &attr, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static int open_switches(int tid, int cpu)
{
	struct perf_event_attr attr = {
		.config = PERF_COUNT_SW_DUMMY,
		.exclude_kernel = 1,
		.context_switch = 1,
		.inherit = cpu >= 0,
		.sample_type = cpu >= 0 ? 0 : PERF_SAMPLE_CPU,
		.task = 1,
		.comm = 1,
	};

	return perf_open_event(attr, tid, cpu);
}

int perf_refusal(void)
{
	if (seccomp_kills(SYS_perf_event_open))
		return EPERM;
	/* The kernel checks rights before it looks for the task, and no task has this id. */
	open_switches(INT_MAX, -1);
	return errno == ESRCH ? 0 : errno;
}

char *perf_explain(int code)
{
	char level[16] = "";

	procfs_read(level, sizeof(level), "/proc/sys/kernel/perf_event_paranoid");
	if (code == ENOSYS)
		return g_strdup("this kernel or sandbox has no perf_event_open");
	if (code == EMFILE)
		return g_strdup("switch records need more descriptors for this many threads; raise "
		                "`ulimit -n`");
	if (code == ENOMEM)
		return g_strdup(
			"no more memory can be locked for switch records; raise `ulimit -l`, "
			"or end other recordings");
	if (code == EACCES && atoi(level) > 2)
		return g_strdup_printf("kernel.perf_event_paranoid is %d; `sudo sysctl "
		                       "kernel.perf_event_paranoid=2` allows switch records",
		                       atoi(level));
	if (code == EPERM)
		return g_strdup("a seccomp filter refuses perf_event_open; in a container, add the "
		                "capability PERFMON");
	if (code == EACCES)
		return g_strdup("the kernel refuses perf_event_open for this process; run treadle "
		                "as root, or with the capability PERFMON");
	return g_strdup_printf("perf_event_open failed: %s", g_strerror(code));
}

/* Records bear the host's clock even inside a time namespace. */
static uint64_t namespace_offset(void)
{
	char text[128], *at;

	if (!procfs_read(text, sizeof(text), "/proc/self/timens_offsets") ||
	    !(at = strchr(text, ' ')))
		return 0;
	uint64_t seconds = strtoll(at, &at, 10);
	return seconds * NS_PER_S + strtoull(at, NULL, 10);
}

static void buffer_close(void *pointer)
{
	struct perf_buffer *buffer = pointer;

	if (buffer->page) {
		munmap(buffer->page, buffer->mapped);
		close(buffer->fd);
	}
	buffer->page = NULL;
}

/* Takes the descriptor, and closes it on failure. */
static bool buffer_map(struct perf_buffer *buffer, int fd, size_t pages)
{
	for (; pages >= MIN_BUFFER_PAGES; pages /= 2) {
		size_t size = (pages + 1) * getpagesize();
		void *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

		if (page != MAP_FAILED) {
			buffer->fd = fd;
			buffer->page = page;
			buffer->mapped = size;
			return true;
		}
	}
	close(fd);
	return false;
}

static void add_online_cpus(GArray *buffers)
{
	char text[4096], *at = text;

	if (!procfs_read(text, sizeof(text), "/sys/devices/system/cpu/online"))
		g_snprintf(text, sizeof(text), "0-%ld", sysconf(_SC_NPROCESSORS_CONF) - 1);
	do {
		struct perf_buffer buffer = { .cpu = strtol(at, &at, 10) };

		for (long last = *at == '-' ? strtol(at + 1, &at, 10) : buffer.cpu;
		     buffer.cpu <= last; buffer.cpu++)
			g_array_append_val(buffers, buffer);
	} while (*at++ == ',');
}

static void close_descriptor(void *fd)
{
	close(*(int *)fd);
}

struct perf *perf_create(uint64_t epoch)
{
	struct perf *perf = g_new0(struct perf, 1);

	perf->warmer_fd = -1;
	perf->epoch = epoch - namespace_offset();
	perf->switches = g_array_new(false, false, sizeof(struct perf_buffer));
	perf->samplers = g_array_new(false, false, sizeof(struct perf_buffer));
	perf->own = g_array_new(false, false, sizeof(struct perf_buffer));
	g_array_set_clear_func(perf->own, buffer_close);
	perf->followers = g_array_new(false, false, sizeof(int));
	perf->records = g_array_new(false, false, sizeof(struct perf_record));
	g_array_set_clear_func(perf->samplers, buffer_close);
	g_array_set_clear_func(perf->followers, close_descriptor);
	add_online_cpus(perf->switches);
	return perf;
}

void perf_destroy(struct perf *perf)
{
	if (perf->warmer > 0) {
		waitpid(perf->warmer, NULL, __WCLONE | WNOHANG);
		close(perf->warmer_fd);
	}
	perf_unfollow_all(perf);
	g_array_unref(perf->switches);
	g_array_unref(perf->own);
	g_array_unref(perf->samplers);
	g_array_unref(perf->followers);
	g_array_unref(perf->records);
	g_free(perf);
}

static bool start_warmer(struct perf *perf)
{
	/* A fork that sends no SIGCHLD, so that no wait for the program can reap it. */
	perf->warmer = syscall(SYS_clone, CLONE_PIDFD, NULL, &perf->warmer_fd, NULL, NULL);
	if (perf->warmer == 0) {
		/* Whoever reads treadle's output waits for every copy of it to close. */
		closefrom(0);
		open_switches(0, -1);
		syscall(SYS_exit_group, 0);
	}
	return perf->warmer > 0;
}

bool perf_is_ready(struct perf *perf, uint64_t patience)
{
	if (perf->ready || (perf->warmer <= 0 && !start_warmer(perf)))
		return perf->ready = true;

	struct pollfd ended = { .fd = perf->warmer_fd, .events = POLLIN };
	ppoll(&ended, 1, &(struct timespec){ .tv_nsec = patience }, NULL);
	if (waitpid(perf->warmer, NULL, __WCLONE | WNOHANG)) {
		close(perf->warmer_fd);
		perf->warmer = 0;
		perf->ready = true;
	}
	return perf->ready;
}

/* Half of the limit stays free for the rest of treadle. */
static bool has_descriptors(const struct perf *perf)
{
	size_t wanted = PERF_SAMPLERS_MAX +
	                (perf_inherits(perf) ? perf->followers->len + 2 * perf->switches->len
	                                     : perf->own->len + 1);
	struct rlimit limit;

	return wanted <= DESCRIPTORS_MAX && !getrlimit(RLIMIT_NOFILE, &limit) &&
	       wanted <= limit.rlim_cur / 2;
}

bool perf_inherits(const struct perf *perf)
{
	return perf->switches->len <= INHERITING_CPUS_MAX;
}

static int follow_alone(struct perf *perf, int tid)
{
	struct perf_buffer buffer = { .cpu = -1, .followed = tid };
	int fd = open_switches(tid, -1);

	if (fd < 0)
		return errno;
	if (!buffer_map(&buffer, fd,
	                perf->own->len < ROOMY_BUFFERS ? BUFFER_PAGES / 2 : MIN_BUFFER_PAGES))
		return ENOMEM;
	g_array_append_val(perf->own, buffer);
	return 0;
}

void perf_prune(struct perf *perf, bool (*wanted)(void *context, int tid), void *context)
{
	for (guint i = perf->own->len; i--;)
		if (!wanted(context, g_array_index(perf->own, struct perf_buffer, i).followed))
			g_array_remove_index_fast(perf->own, i);
}

int perf_follow(struct perf *perf, int tid)
{
	if (!has_descriptors(perf))
		return EMFILE;
	if (!perf_inherits(perf))
		return follow_alone(perf, tid);
	for (guint i = 0; i < perf->switches->len; i++) {
		struct perf_buffer *buffer = &g_array_index(perf->switches, struct perf_buffer, i);
		int fd = open_switches(tid, buffer->cpu);

		if (fd < 0)
			return errno;
		if (!buffer->page) {
			if (!buffer_map(buffer, fd, BUFFER_PAGES))
				return ENOMEM;
			continue;
		}
		g_array_append_val(perf->followers, fd);
		if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, buffer->fd))
			return errno;
	}
	return 0;
}

void perf_unfollow_all(struct perf *perf)
{
	perf->ready = false;
	g_array_set_size(perf->followers, 0);
	g_array_set_size(perf->own, 0);
	for (guint i = 0; i < perf->switches->len; i++)
		buffer_close(&g_array_index(perf->switches, struct perf_buffer, i));
}

bool perf_sample(struct perf *perf, int tid)
{
	struct perf_event_attr attr = {
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.exclude_kernel = 1,
		.sample_period = SAMPLE_PERIOD_NS,
		.sample_type = PERF_SAMPLE_IP,
	};
	struct perf_buffer buffer = { .cpu = -1, .tid = tid };

	int fd = perf_open_event(attr, tid, -1);
	if (fd < 0 || !buffer_map(&buffer, fd, MIN_BUFFER_PAGES))
		return false;
	g_array_append_val(perf->samplers, buffer);
	return true;
}

void perf_stop_sampling(struct perf *perf, int tid)
{
	for (guint i = 0; i < perf->samplers->len; i++)
		if (g_array_index(perf->samplers, struct perf_buffer, i).tid == tid)
			g_array_remove_index_fast(perf->samplers, i--);
}

/* A record of any kind that was asked for, as perf_event_open(2) lays it out. */
union raw_record {
	struct perf_event_header header;
	uint32_t halves[16];
	uint64_t words[8];
};

static bool decode(const struct perf_buffer *buffer, const union raw_record *raw,
                   struct perf_record *record)
{
	/* Every kind ends with the ids of the task, the time and, in a thread's own buffer, the
	 * CPU.
	 */
	size_t words = raw->header.size / 8;

	if (buffer->followed)
		record->cpu = raw->halves[2 * --words];
	record->time = raw->words[words - 1];
	record->pid = raw->halves[2 * words - 4];
	record->tid = raw->halves[2 * words - 3];
	switch (raw->header.type) {
	case PERF_RECORD_SWITCH:
		if (!(raw->header.misc & PERF_RECORD_MISC_SWITCH_OUT))
			record->kind = PERF_IN;
		else if (raw->header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT)
			record->kind = PERF_PREEMPTED;
		else
			record->kind = PERF_ASLEEP;
		return true;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		record->kind = raw->header.type == PERF_RECORD_FORK ? PERF_BORN : PERF_EXITED;
		record->pid = raw->halves[2];
		record->tid = raw->halves[4];
		record->value = raw->halves[5];
		return true;
	case PERF_RECORD_COMM:
		record->kind = PERF_RENAMED;
		record->pid = raw->halves[2];
		record->tid = raw->halves[3];
		memcpy(record->name, &raw->words[2], sizeof(record->name) - 1);
		return true;
	case PERF_RECORD_SAMPLE:
		record->kind = PERF_SAMPLE;
		record->value = raw->words[1];
		return true;
	case PERF_RECORD_LOST:
		record->kind = PERF_LOST;
		record->value = raw->words[2];
		return true;
	default:
		return false;
	}
}

/* The kernel reports a loss only when it ends, but places are unknown from when it starts. */
static void note_full(GArray *records, guint first)
{
	if (first == records->len)
		return;

	uint64_t start = g_array_index(records, struct perf_record, first).time;
	struct perf_record full = {
		.kind = PERF_FULL,
		.time = g_array_index(records, struct perf_record, records->len - 1).time,
	};
	full.value = (records->len - first) / 2 * NS_PER_S / MAX(full.time - start, 1);
	g_array_append_val(records, full);
}

static void buffer_drain(struct perf *perf, struct perf_buffer *buffer, uint64_t until)
{
	if (!buffer->page)
		return;

	const uint64_t *data = (uint64_t *)((char *)buffer->page + buffer->page->data_offset);
	uint64_t mask = buffer->page->data_size / 8 - 1, tail = buffer->page->data_tail;
	uint64_t head = __atomic_load_n(&buffer->page->data_head, __ATOMIC_ACQUIRE);
	guint first = perf->records->len;

	while (tail < head) {
		union raw_record raw = { .words = { data[tail / 8 & mask] } };
		struct perf_record record = { .cpu = buffer->cpu };
		size_t words = raw.header.size / 8;

		if (words >= 3 && words <= G_N_ELEMENTS(raw.words)) {
			for (size_t i = 1; i < words; i++)
				raw.words[i] = data[(tail / 8 + i) & mask];
			/* A sample that is lost takes nothing from the switch records. */
			if (decode(buffer, &raw, &record) &&
			    (record.kind != PERF_LOST || !buffer->tid)) {
				record.time = MAX((int64_t)(record.time - perf->epoch), 0);
				if (record.time > until)
					break;
				g_array_append_val(perf->records, record);
			}
		}
		tail += MAX(words, 1) * 8;
	}
	head = __atomic_load_n(&buffer->page->data_head, __ATOMIC_RELAXED);
	if (!buffer->tid &&
	    head - buffer->page->data_tail + sizeof(union raw_record) > buffer->page->data_size)
		note_full(perf->records, first);
	__atomic_store_n(&buffer->page->data_tail, tail, __ATOMIC_RELEASE);
}

static int by_time(const void *a, const void *b)
{
	const struct perf_record *left = a, *right = b;

	return (left->time > right->time) - (left->time < right->time);
}

const GArray *perf_drain(struct perf *perf, uint64_t until)
{
	g_array_set_size(perf->records, 0);
	for (guint i = 0; i < perf->switches->len; i++)
		buffer_drain(perf, &g_array_index(perf->switches, struct perf_buffer, i), until);
	for (guint i = 0; i < perf->own->len; i++)
		buffer_drain(perf, &g_array_index(perf->own, struct perf_buffer, i), until);
	for (guint i = 0; i < perf->samplers->len; i++)
		buffer_drain(perf, &g_array_index(perf->samplers, struct perf_buffer, i), until);
	g_array_sort(perf->records, by_time);
	return perf->records;
}
