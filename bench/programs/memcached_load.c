/* usage: memcached_load PORT SECONDS   Keeps a server on loopback busy; prints requests a second.
 */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
	CONNECTIONS = 16,
	KEYS = 1000,
};

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* One request in ten is a write. */
static int ask(int connection, long number)
{
	const char *format = number % 10 ? "get key%ld\r\n" : "set key%ld 0 0 5\r\nvalue\r\n";
	char request[64];
	int length = snprintf(request, sizeof(request), format, number / 10 % KEYS);

	return write(connection, request, length) == length;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;

	struct sockaddr_in server = {
		AF_INET, htons(atoi(argv[1])), { htonl(INADDR_LOOPBACK) }, { 0 }
	};
	int connections[CONNECTIONS];
	long answered = 0;
	char reply[256];

	for (int i = 0; i < CONNECTIONS; i++) {
		connections[i] = socket(AF_INET, SOCK_STREAM, 0);
		if (connect(connections[i], (struct sockaddr *)&server, sizeof(server)) ||
		    !ask(connections[i], i))
			return 1;
	}
	double start = now(), end = start + atof(argv[2]);
	while (now() < end) {
		for (int i = 0; i < CONNECTIONS; i++) {
			if (read(connections[i], reply, sizeof(reply)) <= 0 ||
			    !ask(connections[i], answered++))
				return 1;
		}
	}
	printf("%.0f\n", (double)answered / (now() - start));
	return 0;
}
