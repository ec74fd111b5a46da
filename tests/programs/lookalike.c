/* A library whose condition variables lie as far apart as a GIL's. */
#include <pthread.h>

void make_pairs(void)
{
	static _Alignas(256) struct {
		pthread_mutex_t mutex;
		pthread_cond_t cond;
	} pairs[2];

	for (int i = 0; i < 2; i++)
		pthread_cond_init(&pairs[i].cond, NULL);
}
