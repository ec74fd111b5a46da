/* Preloaded after the probe: a name server that takes its time, with no network. */
#include <netdb.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                struct addrinfo **found)
{
	usleep(30000);
	return EAI_NONAME;
}
