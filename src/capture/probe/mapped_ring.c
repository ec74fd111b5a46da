#include "capture/probe/mapped_ring.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/units.h"
#include "linux/procfs.h"
#include "wire/ring.h"
#include "wire/waits.h"

#define IDLE_CHECK (100 * NS_PER_MS)

static bool size_fits(uint32_t version, size_t size)
{
	if (version == RING_VERSION)
		return size >= RING_HEADER_BYTES + RING_BLOCK_BYTES && size <= RING_BYTES;
	return version == WAIT_RING_VERSION && size >= offsetof(struct wait_ring, blocks) &&
	       size <= sizeof(struct wait_ring);
}

/* A file that could shrink would raise SIGBUS here. */
static bool map_file(struct mapped_ring *ring)
{
	struct stat file;
	int seals = fcntl(ring->fd, F_GET_SEALS);

	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(ring->fd, &file) ||
	    pread(ring->fd, &ring->version, sizeof(ring->version), 0) != sizeof(ring->version) ||
	    !size_fits(ring->version, file.st_size))
		return false;
	ring->size = file.st_size;
	ring->memory = mmap(NULL, ring->size, PROT_READ | PROT_WRITE, MAP_SHARED, ring->fd, 0);
	return ring->memory != MAP_FAILED;
}

bool mapped_ring_init(struct mapped_ring *ring, int received, int pid)
{
	enum {
		RESERVE = 16
	};
	/* Opened afresh: the probe's own description carries the lock that tells of its end. */
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", received);

	*ring = (struct mapped_ring){
		.fd = fcntl(received, F_GET_SEALS) < 0 ? -1 : open(path, O_RDWR | O_CLOEXEC),
		.pid = pid,
	};
	close(received);
	if (ring->fd < 0)
		return false;
	bool mapped = map_file(ring);
	/* The last descriptors are needed to take in further rings. */
	if (!mapped || ring->fd + RESERVE >= getdtablesize()) {
		close(ring->fd);
		ring->fd = -1;
	}
	return mapped;
}

void mapped_ring_deinit(struct mapped_ring *ring)
{
	munmap(ring->memory, ring->size);
	if (ring->fd >= 0)
		close(ring->fd);
}

void mapped_ring_check(struct mapped_ring *ring, uint64_t now, bool urgent)
{
	struct task_stat task;

	if (!urgent && ring->checked_at && now - ring->checked_at < IDLE_CHECK)
		return;
	ring->checked_at = now;
	if (ring->fd >= 0)
		ring->gone = !flock(ring->fd, LOCK_SH | LOCK_NB);
	else if (procfs_stat(ring->pid, ring->pid, &task))
		ring->gone = task.ending && task.threads == 1;
	else
		ring->gone = errno == ENOENT || errno == ESRCH;
}
