/*
 * Starts, names and ends threads and processes as told on standard input, a command a line, and
 * answers each with a line. A command starts with the number of the thread that is to do it; the
 * main thread is 0, and the others count up as they start.
 */
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

static struct puppet {
	pthread_t handle;
	sem_t told;
	int tid;
	cpu_set_t first_mask;
} puppets[64];
static int count = 1;
static sem_t ready, done;
static char verb[32], argument[256];

static void print_mask(const cpu_set_t *mask)
{
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, mask))
			printf(" %d", cpu);
}

static void print_own_mask(void)
{
	cpu_set_t mask;
	sched_getaffinity(0, sizeof(mask), &mask);
	print_mask(&mask);
}

static bool is(const char *name)
{
	return !strcmp(verb, name);
}

static void obey(void);

static void *serve(void *context)
{
	struct puppet *self = context;

	sched_getaffinity(0, sizeof(self->first_mask), &self->first_mask);
	self->tid = syscall(SYS_gettid);
	sem_post(&ready);
	for (;;) {
		sem_wait(&self->told);
		if (is("end"))
			return NULL;
		obey();
		sem_post(&done);
	}
}

static int serve_c11(void *context)
{
	return serve(context) != NULL;
}

/* Answers with the new thread's tid and the mask at its first instruction. */
static void start_thread(void)
{
	struct puppet *new = &puppets[count++];
	cpu_set_t own;
	pthread_attr_t attributes;

	CPU_ZERO(&own);
	CPU_SET(atoi(argument), &own);
	pthread_attr_init(&attributes);
#ifdef __GLIBC__
	if (is("start-on"))
		pthread_attr_setaffinity_np(&attributes, sizeof(own), &own);
#endif
	sem_init(&new->told, 0, 0);
	if (is("start-c11") ? thrd_create((thrd_t *)&new->handle, serve_c11, new)
	                    : pthread_create(&new->handle, &attributes, serve, new))
		exit(3);
	if (is("start-then-move"))
		pthread_setaffinity_np(new->handle, sizeof(own), &own);
	sem_wait(&ready);
	printf("%d", new->tid);
	print_mask(&new->first_mask);
}

/* Starts a copy of this program that prints its mask, in the way that `argument` names. */
static void run_child(void)
{
	char self[512] = "", line[600];
	char *argv[] = { self, "mask", NULL };
	pid_t pid = 0;

	if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
		exit(3);
	snprintf(line, sizeof(line), "'%s' mask", self);
	if (!strcmp(argument, "system")) {
		if (system(line))
			exit(3);
	} else if (!strcmp(argument, "popen")) {
		pclose(popen(line, "w"));
	} else if (!strcmp(argument, "posix_spawn")) {
		posix_spawn(&pid, self, NULL, NULL, argv, (char *[]){ NULL });
	} else if (!strcmp(argument, "posix_spawnp")) {
		posix_spawnp(&pid, self, NULL, NULL, argv, environ);
	} else if (!strcmp(argument, "fork")) {
		if (!(pid = fork())) {
			print_own_mask();
			_exit(fflush(stdout));
		}
	} else if (!(pid = vfork())) { /* NOLINT: its hooks are what is tested */
				       /* NOLINTNEXTLINE */
		if (!strcmp(argument, "execv"))
			execv(self, argv);
		else if (!strcmp(argument, "execlp"))
			execlp(self, self, "mask", (char *)NULL);
		else if (!strcmp(argument, "execle"))
			execle(self, self, "mask", (char *)NULL, (char *[]){ NULL });
		_exit(3);
	}
	if (pid)
		waitpid(pid, NULL, 0);
}

static void print_memory_policy(void)
{
	unsigned long nodes[16] = { 0 };
	int mode = -1;

	syscall(SYS_get_mempolicy, &mode, nodes, sizeof(nodes) * 8, NULL, 0);
	printf("%d", mode);
}

static void obey(void)
{
	if (!strncmp(verb, "start", 5)) {
		start_thread();
	} else if (is("name")) {
		prctl(PR_SET_NAME, argument);
	} else if (is("name-newest")) {
		pthread_setname_np(puppets[count - 1].handle, argument);
	} else if (is("run")) {
		run_child();
	} else if (is("policy")) {
		print_memory_policy();
	} else if (is("child")) {
		pid_t parent = getpid(), pid = fork();
		if (!pid) {
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			/* The parent may have ended before that call. */
			_exit(getppid() == parent ? pause() : 0);
		}
		printf("%d", pid);
	} else if (is("pid")) {
		printf("%d", getpid());
	}
}

int main(int argc, char **argv)
{
	char line[320];

	if (argc > 1) {
		print_own_mask();
		return 0;
	}
	sem_init(&ready, 0, 0);
	sem_init(&done, 0, 0);
	while (fgets(line, sizeof(line), stdin)) {
		int who = 0;
		*argument = '\0';
		sscanf(line, "%d %31s %255[^\n]", &who, verb, argument);
		if (who)
			sem_post(&puppets[who].told);
		if (!who)
			obey();
		else if (is("end"))
			pthread_join(puppets[who].handle, NULL);
		else
			sem_wait(&done);
		putchar('\n');
		fflush(stdout);
	}
	return 0;
}
