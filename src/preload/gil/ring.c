#include "preload/gil/ring.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "preload/common/libc.h"
#include "preload/common/real.h"
#include "runtimes/cpython/cpython.h"

enum {
	POPULATE_WRITE = 23, /* MADV_POPULATE_WRITE, which older headers lack */
	/* Kept free at a block's end, for the longest text record and one hook's plain ones. */
	SPARE_WORDS = (CPY_FILE_MAX + CPY_NAME_MAX) / 4 + 32 * RECORD_WORDS,
};

/* Raw system calls here and below: libc's wrappers are points where a thread can be cancelled. */
static int call_recorder(void)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int line = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	memcpy(address.sun_path + 1, settings.address, WIRE_NAME_SIZE);
	if (line < 0 || !syscall(SYS_connect, line, &address,
	                         offsetof(struct sockaddr_un, sun_path) + 1 + WIRE_NAME_SIZE))
		return line;
	syscall(SYS_close, line);
	return -1;
}

bool ring_recorder_is_gone(void)
{
	KEEP_ERRNO;
	int line = call_recorder();

	if (line >= 0)
		syscall(SYS_close, line);
	return line < 0 && errno == ECONNREFUSED;
}

static bool send_file(int file)
{
	struct iovec key = { settings.address + WIRE_NAME_SIZE, WIRE_KEY_SIZE };
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(int))];
	} control = { .header = { .cmsg_len = CMSG_LEN(sizeof(int)),
		                  .cmsg_level = SOL_SOCKET,
		                  .cmsg_type = SCM_RIGHTS } };
	struct msghdr message = { .msg_iov = &key,
		                  .msg_iovlen = 1,
		                  .msg_control = &control,
		                  .msg_controllen = sizeof(control) };
	int line = call_recorder();

	if (line < 0)
		return false;
	memcpy(CMSG_DATA(&control.header), &file, sizeof(file));
	bool sent = syscall(SYS_sendmsg, line, &message, MSG_NOSIGNAL) == WIRE_KEY_SIZE;
	syscall(SYS_close, line);
	return sent;
}

/* Fails where touching the pages would raise SIGBUS. Kernels before 5.14 cannot be asked. */
static bool back(void *start, size_t size)
{
	int saved = errno;
	bool backed = !madvise(start, size, POPULATE_WRITE) || (errno != ENOMEM && errno != EFAULT);

	errno = saved;
	return backed;
}

/* Growing a file past `ulimit -f` would raise SIGXFSZ. */
static unsigned blocks_allowed(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur >= RING_BYTES)
		return RING_BLOCKS;
	return limit.rlim_cur < RING_HEADER_BYTES
	               ? 0
	               : (limit.rlim_cur - RING_HEADER_BYTES) / RING_BLOCK_BYTES;
}

static bool map_file(struct ring_writer *ring, int file)
{
	if (ring->blocks < 2 ||
	    ftruncate(file, RING_HEADER_BYTES + (off_t)ring->blocks * RING_BLOCK_BYTES) ||
	    syscall(SYS_fcntl, file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) ||
	    flock(file, LOCK_EX | LOCK_NB))
		return false;

	void *memory = mmap(ring->header, RING_BYTES, PROT_READ | PROT_WRITE,
	                    MAP_SHARED | (ring->header ? MAP_FIXED : 0), file, 0);
	if (memory == MAP_FAILED)
		return false;
	ring->header = memory;
	madvise(memory, RING_BYTES, MADV_DONTFORK);
	madvise(memory, RING_BYTES, MADV_DONTDUMP);
	return back(memory, sizeof(struct ring_header));
}

bool ring_open(struct ring_writer *ring, const struct ring_header *header)
{
	int saved = errno;
	int file = syscall(SYS_memfd_create, "treadle", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	*ring = (struct ring_writer){ .header = ring->header, .blocks = blocks_allowed() };
	if (file >= 0 && map_file(ring, file)) {
		*ring->header = *header;
		ring->open = true;
		ring->open = ring_next_block(ring) && send_file(file);
	}
	if (file >= 0)
		syscall(SYS_close, file);
	if (!ring->open)
		ring_close(ring);
	errno = saved;
	return ring->open;
}

void ring_close(struct ring_writer *ring)
{
	int saved = errno;

	/* Replaced, not unmapped: exit and fork stamp the header without the GIL's mutex. */
	if (ring->header &&
	    mmap(ring->header, RING_BYTES, PROT_READ | PROT_WRITE,
	         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) == MAP_FAILED)
		ring->header = NULL;
	*ring = (struct ring_writer){ .header = ring->header };
	errno = saved;
}

bool ring_next_block(struct ring_writer *ring)
{
	uint64_t read = __atomic_load_n(&ring->header->blocks_read, __ATOMIC_ACQUIRE);

	while (ring->blocks_freed < read && ring->blocks_freed + 1 < ring->blocks_begun)
		ring->in_use[ring->order[ring->blocks_freed++ % RING_BLOCKS]] = false;
	if (ring->blocks_begun - ring->blocks_freed >= ring->blocks)
		return false;

	unsigned block = 0;
	while (ring->in_use[block])
		block++;
	uint32_t *words =
		(uint32_t *)ring->header + RING_HEADER_BYTES / 4 + block * RING_BLOCK_WORDS;
	if (block == ring->blocks_backed) {
		if (!back(words, RING_BLOCK_BYTES)) {
			ring->blocks = block;
			return false;
		}
		ring->blocks_backed++;
	}
	if (ring->blocks_begun)
		ring->words[ring->head] = TAG_BLOCK_END;

	unsigned place = ring->blocks_begun % RING_BLOCKS;
	ring->header->order[place] = ring->order[place] = block;
	ring->in_use[block] = true;
	ring->head = ring->blocks_begun++ * RING_BLOCK_WORDS;
	ring->words = (uint32_t *)((uintptr_t)words - ring->head * 4);
	ring->limit = ring->head + RING_BLOCK_WORDS - SPARE_WORDS;
	ring_advance(ring, 0);
	return true;
}

bool ring_put_text(struct ring_writer *ring, enum record_kind kind, int tid, uint64_t value,
                   const char *first, const char *second)
{
	if (!ring_has_room(ring))
		return false;

	struct ring_record *record = (struct ring_record *)&ring->words[ring->head];
	char *end = (char *)(record + 1);
	if (first)
		end = stpcpy(end, first) + 1;
	if (second)
		end = stpcpy(end, second) + 1;
	unsigned words = (end - (char *)record + 3) / 4;
	*record = (struct ring_record){ TAG_RECORD, kind, words, tid, ring->base, value };
	ring_advance(ring, words);
	return true;
}
