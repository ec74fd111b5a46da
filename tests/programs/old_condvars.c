/* Uses glibc's condition variables of 2002, which are one pointer and not 48 bytes. */
#include <pthread.h>
#include <stdio.h>

#ifndef UNVERSIONED
__asm__(".symver pthread_cond_init, pthread_cond_init@GLIBC_2.2.5");
__asm__(".symver pthread_cond_signal, pthread_cond_signal@GLIBC_2.2.5");
__asm__(".symver pthread_cond_broadcast, pthread_cond_broadcast@GLIBC_2.2.5");
__asm__(".symver pthread_cond_wait, pthread_cond_wait@GLIBC_2.2.5");
__asm__(".symver pthread_cond_timedwait, pthread_cond_timedwait@GLIBC_2.2.5");
__asm__(".symver pthread_cond_destroy, pthread_cond_destroy@GLIBC_2.2.5");
#endif

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t cond;
static int turn;

static void *answer(void *unused)
{
	pthread_mutex_lock(&mutex);
	turn = 1;
	pthread_cond_broadcast(&cond);
	while (turn != 2)
		pthread_cond_wait(&cond, &mutex);
	pthread_mutex_unlock(&mutex);
	return NULL;
}

int main(void)
{
	pthread_t other;

	pthread_cond_init(&cond, NULL);
	pthread_mutex_lock(&mutex);
	pthread_cond_timedwait(&cond, &mutex, &(struct timespec){ 0 });
	pthread_create(&other, NULL, answer, NULL);
	while (turn != 1)
		pthread_cond_wait(&cond, &mutex);
	turn = 2;
	pthread_cond_signal(&cond);
	pthread_mutex_unlock(&mutex);
	pthread_join(other, NULL);
	pthread_cond_destroy(&cond);
	puts("unharmed");
	return 0;
}
