#include "preload/common/ring_file.h"
#include "preload/common/filters.h"

#include <fcntl.h>
#include <stdint.h>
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

enum {
	POPULATE_WRITE = 23, /* MADV_POPULATE_WRITE, which older headers lack */
	PAGE_BYTES = 4096,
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

bool ring_file_send(int file, bool ready)
{
	bool sent = ready && send_file(file);

	syscall(SYS_close, file);
	return sent;
}

/* Kernels before 5.14 cannot be asked. */
bool ring_file_back(void *start, size_t size)
{
	KEEP_ERRNO;
	size_t into_page = (uintptr_t)start % PAGE_BYTES;

	return !madvise((char *)start - into_page, size + into_page, POPULATE_WRITE) ||
	       (errno != ENOMEM && errno != EFAULT);
}

size_t ring_file_allowed(size_t size)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur >= size ? size : limit.rlim_cur;
}

static bool map_file(int file, void **memory, size_t span, size_t size)
{
	if (ftruncate(file, (off_t)size) ||
	    syscall(SYS_fcntl, file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) ||
	    syscall(SYS_flock, file, LOCK_EX | LOCK_NB))
		return false;

	void *mapped = mmap(*memory, span, PROT_READ | PROT_WRITE,
	                    MAP_SHARED | (*memory ? MAP_FIXED : 0), file, 0);
	if (mapped == MAP_FAILED)
		return false;
	*memory = mapped;
	madvise(mapped, span, MADV_DONTFORK);
	madvise(mapped, span, MADV_DONTDUMP);
	return ring_file_back(mapped, PAGE_BYTES);
}

int ring_file_create(void **memory, size_t span, size_t size)
{
	if (!filters_allow_ring())
		return -1;

	int file = syscall(SYS_memfd_create, "treadle", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (file < 0 || map_file(file, memory, span, size))
		return file;
	syscall(SYS_close, file);
	return -1;
}

bool ring_file_discard(void *memory, size_t span)
{
	return mmap(memory, span, PROT_READ | PROT_WRITE,
	            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) != MAP_FAILED;
}
