/* A library whose threads free the memory that holds their own handles. */
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

static void *finish(void *job)
{
	munmap(job, sizeof(pthread_t));
	return NULL;
}

void start_jobs(int count)
{
	pthread_attr_t detached;

	pthread_attr_init(&detached);
	pthread_attr_setdetachstate(&detached, PTHREAD_CREATE_DETACHED);
	while (count--) {
		pthread_t *job = mmap(NULL, sizeof(*job), PROT_READ | PROT_WRITE,
		                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		pthread_create(job, &detached, finish, job);
		usleep(50);
	}
}
