/* The functions that the probe stands in front of, and that attaching redirects to it. */
#pragma once

// clang-format off
/* In this order, so that no take or drop is seen until all the others are in place. */
#define GIL_HOOKS(each)                                                                            \
	each(pthread_create) each(pthread_cond_init) each(pthread_cond_timedwait)                  \
	each(pthread_cond_signal)

#define WAIT_HOOKS(each)                                                                           \
	each(sem_post) each(sem_wait) each(sem_timedwait) each(sem_open)                           \
	each(read) each(readv) each(pread) each(recv) each(recvfrom) each(recvmsg)                 \
	each(write) each(writev) each(pwrite) each(send) each(sendto) each(sendmsg) each(sendfile) \
	each(fsync) each(fdatasync) each(flock) each(connect) each(accept) each(accept4)           \
	each(poll) each(ppoll) each(select) each(pselect) each(epoll_wait) each(epoll_pwait)       \
	each(nanosleep) each(clock_nanosleep) each(usleep) each(sleep)                             \
	each(pause) each(sigwait) each(sigwaitinfo) each(sigtimedwait)                             \
	each(sched_yield) each(fork) each(system) each(wait) each(waitpid) each(wait4) each(waitid)                             \
	each(getaddrinfo) each(getnameinfo) each(gethostbyname_r) each(gethostbyaddr_r) \
	each(treadle_probe_mark)

/* The probe for musl has none of these, and an old glibc lacks the first. */
#define GLIBC_HOOKS(each)                                                                          \
	each(sem_clockwait) each(pread64) each(pwrite64) each(sendfile64)                          \
	each(__read_chk) each(__recv_chk) each(__poll_chk)
// clang-format on

#define HOOK_NUMBER(name) HOOK_##name,
#define HOOK_NAME(name) #name,
#define HOOK_NAMES GIL_HOOKS(HOOK_NAME) WAIT_HOOKS(HOOK_NAME) GLIBC_HOOKS(HOOK_NAME)

enum hook {
	GIL_HOOKS(HOOK_NUMBER) WAIT_HOOKS(HOOK_NUMBER) GLIBC_HOOKS(HOOK_NUMBER) HOOK_COUNT,
	GIL_HOOK_COUNT = HOOK_pthread_cond_signal + 1,
};
