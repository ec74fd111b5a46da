/* Two threads that mark three spans each. */
#include <pthread.h>
#include <treadle/treadle.h>
#include <unistd.h>

static void *work(void *unused)
{
	for (int i = 0; i < 3; i++) {
		struct treadle_span span;

		treadle_span_begin(&span, "compact");
		usleep(5000);
		treadle_span_end(&span);
	}
	return NULL;
}

int main(void)
{
	pthread_t other;

	if (pthread_create(&other, NULL, work, NULL))
		return 1;
	work(NULL);
	return pthread_join(other, NULL);
}
