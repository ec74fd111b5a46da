/* Threads of this very process block in each way, and are read through /proc. */
#include <arpa/inet.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <cmocka.h>

#include "capture/kernel/blocked_call.h"

struct sleeper {
	void (*block)(void *);
	void *argument;
	_Atomic int tid;
};

static struct descriptors *descriptors;

static void *run(void *argument)
{
	struct sleeper *sleeper = argument;

	sleeper->tid = gettid();
	sleeper->block(sleeper->argument);
	return NULL;
}

/* The thread stays blocked until the process ends. */
static struct blocked_call blocked_in(void (*block)(void *), void *argument)
{
	struct sleeper sleeper = { block, argument, 0 };
	struct blocked_call call;
	struct task_stat stat;
	pthread_t thread;

	pthread_create(&thread, NULL, run, &sleeper);
	while (!sleeper.tid || !procfs_stat(getpid(), sleeper.tid, &stat) || stat.state != 'S' ||
	       !blocked_call_read(descriptors, getpid(), sleeper.tid, &stat, &call))
		usleep(200);
	return call;
}

#define BLOCKER(name, call)                                                                        \
	static void name(void *it)                                                                 \
	{                                                                                          \
		(void)!(call);                                                                     \
	}
BLOCKER(lock_mutex, pthread_mutex_lock(it))
BLOCKER(lock_in_time, pthread_mutex_timedlock(it, &(struct timespec){ time(NULL) + 99, 0 }))
BLOCKER(lock_to_read, pthread_rwlock_rdlock(it))
BLOCKER(lock_to_write, pthread_rwlock_wrlock(it))
BLOCKER(wait_on_word, syscall(SYS_futex, it, FUTEX_WAIT_BITSET_PRIVATE, 2, NULL, NULL, ~0))
BLOCKER(read_byte, read(*(int *)it, &(char){ 0 }, 1))
BLOCKER(poll_one, poll(&(struct pollfd){ *(int *)it, POLLIN, 0 }, 1, 99000))
BLOCKER(doze, sleep(99))

static void assert_lock(struct blocked_call call, const void *lock, int owner)
{
	assert_int_equal(call.kind, RESOURCE_MUTEX);
	assert_int_equal(call.address, (uintptr_t)lock);
	assert_int_equal(call.owner, owner);
}

static void each_kind_of_mutex_has_its_owner(void **state)
{
	static pthread_mutex_t mutexes[16];

	for (unsigned i = 0; i < G_N_ELEMENTS(mutexes); i++) {
		pthread_mutexattr_t attributes;

		pthread_mutexattr_init(&attributes);
		pthread_mutexattr_settype(&attributes, i & 3);
		pthread_mutexattr_setrobust(&attributes, i >> 2 & 1);
		pthread_mutexattr_setprotocol(&attributes, i >> 3);
		pthread_mutex_init(&mutexes[i], &attributes);
		pthread_mutex_lock(&mutexes[i]);
		assert_lock(blocked_in(lock_mutex, &mutexes[i]), &mutexes[i], gettid());
		assert_lock(blocked_in(lock_in_time, &mutexes[i]), &mutexes[i], gettid());
	}
}

static void an_owner_that_ended_is_gone(void **state)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	struct sleeper owner = { lock_mutex, &mutex, 0 };
	pthread_t thread;

	pthread_create(&thread, NULL, run, &owner);
	pthread_join(thread, NULL);
	while (procfs_find_thread(getpid(), owner.tid))
		usleep(200);
	assert_lock(blocked_in(lock_mutex, &mutex), &mutex, OWNER_GONE);
}

static void only_a_writer_owns_a_rwlock(void **state)
{
	static pthread_rwlock_t written, being_read;

	pthread_rwlock_wrlock(&written);
	assert_lock(blocked_in(lock_to_read, &written), &written, gettid());
	assert_lock(blocked_in(lock_to_write, &written), &written, gettid());
	pthread_rwlock_rdlock(&being_read);
	assert_lock(blocked_in(lock_to_write, &being_read), &being_read, 0);
	assert_lock(blocked_in(lock_to_write, &being_read), &being_read, 0);
}

static void data_that_looks_like_a_mutex_is_none(void **state)
{
	static int words[16] = { 2, 0, 4000000, 1 };

	assert_int_equal(blocked_in(wait_on_word, words).kind, RESOURCE_FUTEX);
}

static void assert_call(struct blocked_call call, enum resource_kind kind, const char *type,
                        const char *name)
{
	assert_int_equal(call.kind, kind);
	assert_string_equal(call.type, type);
	assert_string_equal(call.name, name);
}

static void a_connection_has_its_peer(void **state)
{
	struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } };
	int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);

	assert_false(bind(listener, &address, sizeof(address)) || listen(listener, 1) ||
	             getsockname(listener, &address, &(socklen_t){ sizeof(address) }) ||
	             connect(client, &address, sizeof(address)));
	int served = accept(listener, NULL, NULL), port = ntohs(address.sin_port);
	g_autofree char *server = g_strdup_printf("127.0.0.1:%d", port);
	g_autofree char *visitor = g_strdup_printf("127.0.0.1, a client of port %d", port);
	assert_call(blocked_in(read_byte, &client), RESOURCE_SOCKET, "TCP", server);
	assert_call(blocked_in(poll_one, &served), RESOURCE_SOCKET, "TCP", visitor);
	assert_call(blocked_in(poll_one, &listener), RESOURCE_LISTENER, "TCP", server);
}

static void a_unix_socket_has_its_path(void **state)
{
	g_autofree char *folder = g_dir_make_tmp(NULL, NULL);
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int listener = socket(AF_UNIX, SOCK_STREAM, 0), client = socket(AF_UNIX, SOCK_STREAM, 0);

	g_snprintf(address.sun_path, sizeof(address.sun_path), "%s/a b", folder);
	assert_false(bind(listener, &address, sizeof(address)) || listen(listener, 1) ||
	             connect(client, &address, sizeof(address)));
	int served = accept(listener, NULL, NULL);
	unlink(address.sun_path);
	rmdir(folder);
	assert_call(blocked_in(read_byte, &client), RESOURCE_SOCKET, "UNIX", address.sun_path);
	assert_call(blocked_in(read_byte, &served), RESOURCE_SOCKET, "UNIX", address.sun_path);
	assert_call(blocked_in(poll_one, &listener), RESOURCE_LISTENER, "UNIX", address.sun_path);
}

static void pipes_and_sleeps_are_known(void **state)
{
	int ends[2];

	assert_false(pipe(ends));
	assert_call(blocked_in(read_byte, ends), RESOURCE_PIPE, "pipe", "");
	assert_call(blocked_in(doze, NULL), RESOURCE_SLEEP, "sleep", "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_kind_of_mutex_has_its_owner),
		cmocka_unit_test(an_owner_that_ended_is_gone),
		cmocka_unit_test(only_a_writer_owns_a_rwlock),
		cmocka_unit_test(data_that_looks_like_a_mutex_is_none),
		cmocka_unit_test(a_connection_has_its_peer),
		cmocka_unit_test(a_unix_socket_has_its_path),
		cmocka_unit_test(pipes_and_sleeps_are_known),
	};

	descriptors = descriptors_create();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
