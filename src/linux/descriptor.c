#include "linux/descriptor.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <glib.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/units.h"

/* The time that may be spent on the kernel's tables of sockets, saved up to a limit. */
#define CREDIT_MAX ((int64_t)(50 * NS_PER_MS))
#define CREDIT_SHARE 200

enum {
	SOCKETS_MAX = 1 << 14,
	TABLE_LINES_MAX = 1 << 16,
	UNIX_LISTENING = 1 << 16,
};

struct known_socket {
	bool listens;
	char type[sizeof(((struct descriptor *)0)->type)];
	char name[];
};

struct descriptors {
	GHashTable *sockets; /* of struct known_socket, by inode */
	int64_t credit;
	uint64_t credited_at;
};

struct descriptors *descriptors_create(void)
{
	struct descriptors *descriptors = g_new0(struct descriptors, 1);

	descriptors->sockets = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	descriptors->credit = CREDIT_MAX;
	descriptors->credited_at = monotonic_ns();
	return descriptors;
}

void descriptors_destroy(struct descriptors *descriptors)
{
	g_hash_table_unref(descriptors->sockets);
	g_free(descriptors);
}

static struct known_socket *remember(struct descriptors *descriptors, size_t inode, bool listens,
                                     const char *name)
{
	struct known_socket *socket = g_malloc0(sizeof(*socket) + strlen(name) + 1);

	socket->listens = listens;
	memcpy(socket->name, name, strlen(name) + 1);
	if (g_hash_table_size(descriptors->sockets) == SOCKETS_MAX)
		g_hash_table_remove_all(descriptors->sockets);
	g_hash_table_insert(descriptors->sockets, GSIZE_TO_POINTER(inode), socket);
	return socket;
}

/* Splits a line at its spaces. The last field takes the rest of it. */
static void split(char *line, const char **fields, size_t count)
{
	for (size_t i = 0; i < count; i++)
		fields[i] = strtok_r(i ? NULL : line, i + 1 < count ? " \n" : "\n", &line) ?: "";
}

/* `peer_port` is 0 for a socket's own address. An IPv4 address comes in its IPv6 form. */
static struct known_socket *remember_internet(struct descriptors *descriptors, size_t inode,
                                              const struct in6_addr *address, unsigned port,
                                              unsigned peer_port, bool accepted)
{
	bool old = IN6_IS_ADDR_V4MAPPED(address);
	char text[INET6_ADDRSTRLEN];

	inet_ntop(old ? AF_INET : AF_INET6, &address->s6_addr32[old ? 3 : 0], text, sizeof(text));
	g_autofree char *host = g_strdup_printf(old ? "%s" : "[%s]", text);
	g_autofree char *name = accepted ? g_strdup_printf("%s, a client of port %u", host, port)
	                                 : g_strdup_printf("%s:%u", host, peer_port ?: port);
	/* One with no peer waits for anybody, as a listener does. */
	return remember(descriptors, inode, !peer_port, name);
}

static struct in6_addr mapped_address(uint32_t old)
{
	return (struct in6_addr){ .s6_addr32 = { 0, 0, htonl(0xffff), old } };
}

/* The kernel writes an address as hexadecimal words in its own byte order, then ":PORT". */
static struct in6_addr address_of(const char *field)
{
	struct in6_addr address = { 0 };
	size_t words = MIN(strcspn(field, ":") / 8, 4);
	char word[9];

	for (size_t i = 0; i < words; i++) {
		g_strlcpy(word, field + 8 * i, sizeof(word));
		address.s6_addr32[i] = strtoul(word, NULL, 16);
	}
	return words == 1 ? mapped_address(address.s6_addr32[0]) : address;
}

static unsigned port_of(const char *field)
{
	return strtoul(strchr(field, ':') ? strchr(field, ':') + 1 : "", NULL, 16) & UINT16_MAX;
}

/* "N: LOCAL PEER STATE QUEUES TIMER RETRIES UID TIMEOUT INODE ...", with listeners first. */
static void find_internet(struct descriptors *descriptors, FILE *table, size_t inode)
{
	g_autoptr(GHashTable) served = g_hash_table_new(NULL, NULL);
	char line[512];

	for (int i = 0; i < TABLE_LINES_MAX && fgets(line, sizeof(line), table); i++) {
		const char *fields[11];

		split(line, fields, G_N_ELEMENTS(fields));
		unsigned port = port_of(fields[1]), peer_port = port_of(fields[2]);
		if (strtoul(fields[3], NULL, 16) == TCP_LISTEN)
			g_hash_table_add(served, GUINT_TO_POINTER(port));
		if (strtoull(fields[9], NULL, 10) != inode)
			continue;
		struct in6_addr address = address_of(fields[peer_port ? 2 : 1]);
		remember_internet(descriptors, inode, &address, port, peer_port,
		                  peer_port &&
		                          g_hash_table_contains(served, GUINT_TO_POINTER(port)));
		return;
	}
}

/* One attribute of a Unix socket in our own network namespace; `out` is left alone without it. */
static void ask_about_unix(uint32_t inode, unsigned show, int attribute, void *out, size_t size)
{
	struct {
		struct nlmsghdr header;
		struct unix_diag_req body;
	} request = {
		{ sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0 },
		{ .sdiag_family = AF_UNIX,
		  .udiag_ino = inode,
		  .udiag_show = show,
		  .udiag_cookie = { ~0U, ~0U } },
	};
	struct {
		struct nlmsghdr header;
		struct unix_diag_msg body;
		struct rtattr first;
		char value[256];
	} reply = { 0 };
	int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);

	if (fd < 0)
		return;
	if (send(fd, &request, sizeof(request), 0) > 0 && recv(fd, &reply, sizeof(reply), 0) > 0 &&
	    reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY && reply.first.rta_type == attribute &&
	    reply.first.rta_len > sizeof(reply.first))
		memcpy(out, reply.value, MIN(size, RTA_PAYLOAD(&reply.first)));
	close(fd);
}

/* "ADDRESS: USERS PROTOCOL FLAGS TYPE STATE INODE PATH". Only a server's end has the path. */
static void find_unix(struct descriptors *descriptors, FILE *table, size_t inode)
{
	char line[512], path[128] = "";
	uint32_t peer = 0;

	for (int i = 0; i < TABLE_LINES_MAX && fgets(line, sizeof(line), table); i++) {
		const char *fields[8];

		split(line, fields, G_N_ELEMENTS(fields));
		if (strtoull(fields[6], NULL, 10) != inode)
			continue;
		if (!*fields[7])
			ask_about_unix(inode, UDIAG_SHOW_PEER, UNIX_DIAG_PEER, &peer, sizeof(peer));
		if (peer)
			ask_about_unix(peer, UDIAG_SHOW_NAME, UNIX_DIAG_NAME, path,
			               sizeof(path) - 1);
		if (!path[0] && path[1])
			path[0] = '@';
		remember(descriptors, inode, strtoul(fields[3], NULL, 16) & UNIX_LISTENING,
		         *fields[7] ? fields[7] : path);
		return;
	}
}

/* The tables under /proc/ID/net are those of that task's own network namespace. */
static void find_socket(struct descriptors *descriptors, int id, const char *protocol, size_t inode)
{
	static const char *const tables[][2] = {
		{ "TCP", "tcp" },    { "TCPv6", "tcp6" }, { "UDP", "udp" },
		{ "UDPv6", "udp6" }, { "UNIX", "unix" },  { "UNIX-STREAM", "unix" },
	};
	uint64_t now = monotonic_ns();

	descriptors->credit += (int64_t)(now - descriptors->credited_at) / CREDIT_SHARE;
	descriptors->credit = MIN(descriptors->credit, CREDIT_MAX);
	descriptors->credited_at = now;
	for (size_t i = 0; i < G_N_ELEMENTS(tables) && descriptors->credit > 0; i++) {
		if (strcmp(protocol, tables[i][0]) != 0)
			continue;
		g_autofree char *path = g_strdup_printf("/proc/%d/net/%s", id, tables[i][1]);
		FILE *table = fopen(path, "re");
		uint64_t spent = thread_cpu_ns();

		if (!table)
			return;
		(g_str_has_prefix(protocol, "UNIX") ? find_unix : find_internet)(descriptors, table,
		                                                                 inode);
		fclose(table);
		descriptors->credit -= (int64_t)(thread_cpu_ns() - spent);
	}
}

void descriptors_learn(struct descriptors *descriptors, uint64_t inode, bool is_stream,
                       const struct sockaddr_storage *peer, unsigned served_port)
{
	const struct sockaddr_in *old = (const void *)peer;
	const struct sockaddr_in6 *new = (const void *)peer;
	struct known_socket *known = NULL;

	if (peer->ss_family == AF_UNIX) {
		char path[sizeof(struct sockaddr_un)] = "";

		memcpy(path, ((const struct sockaddr_un *)peer)->sun_path,
		       sizeof(((struct sockaddr_un *)0)->sun_path));
		if (!path[0] && path[1])
			path[0] = '@';
		known = remember(descriptors, inode, false, path);
	} else if (peer->ss_family == AF_INET || peer->ss_family == AF_INET6) {
		struct in6_addr address = peer->ss_family == AF_INET
		                                  ? mapped_address(old->sin_addr.s_addr)
		                                  : new->sin6_addr;

		known = remember_internet(descriptors, inode, &address, served_port,
		                          ntohs(old->sin_port), served_port);
	}
	if (known)
		g_strlcpy(known->type,
		          peer->ss_family == AF_UNIX ? "UNIX"
		          : is_stream                ? "TCP"
		                                     : "UDP",
		          sizeof(known->type));
}

void descriptor_of_socket(struct descriptors *descriptors, int id, int fd, uint64_t inode,
                          struct descriptor *out)
{
	struct known_socket *known =
		g_hash_table_lookup(descriptors->sockets, GSIZE_TO_POINTER(inode));

	*out = (struct descriptor){ DESCRIPTOR_SOCKET, "socket", "" };
	if (!known) {
		char link[64], protocol[32] = "";

		snprintf(link, sizeof(link), "/proc/%d/fd/%d", id, fd);
		if (getxattr(link, "system.sockprotoname", protocol, sizeof(protocol) - 1) <= 0)
			return;
		/* "TCPv6" and "UNIX-STREAM" lose their ends. */
		g_strlcpy(out->type, protocol, MIN(strcspn(protocol, "v-") + 1, sizeof(out->type)));
		find_socket(descriptors, id, protocol, inode);
		if (!(known = g_hash_table_lookup(descriptors->sockets, GSIZE_TO_POINTER(inode))))
			return;
		memcpy(known->type, out->type, sizeof(known->type));
	}
	out->kind = known->listens ? DESCRIPTOR_LISTENER : DESCRIPTOR_SOCKET;
	memcpy(out->type, known->type, sizeof(out->type));
	g_strlcpy(out->name, known->name, sizeof(out->name));
}

static bool leads_to_fifo(const char *link)
{
	struct statx file;

	/* A file server that does not answer must not hold us up too. */
	return !statx(AT_FDCWD, link, AT_STATX_DONT_SYNC, STATX_TYPE, &file) &&
	       S_ISFIFO(file.stx_mode);
}

void descriptor_of_link(const char *target, bool is_fifo, struct descriptor *out)
{
	if (g_str_has_prefix(target, "pipe:[")) {
		*out = (struct descriptor){ DESCRIPTOR_PIPE, "pipe", "" };
	} else if (*target != '/') {
		/* "anon_inode:[eventfd]" or "anon_inode:inotify" */
		const char *type = target + strcspn(target, ":");

		type += strspn(type, ":[");
		*out = (struct descriptor){ .kind = DESCRIPTOR_NOTIFIER };
		g_strlcpy(out->type, type, MIN(strcspn(type, "]") + 1, sizeof(out->type)));
	} else {
		if (g_str_has_prefix(target, "/dev/pts/") || g_str_has_prefix(target, "/dev/tty") ||
		    !strcmp(target, "/dev/ptmx") || !strcmp(target, "/dev/console"))
			*out = (struct descriptor){ DESCRIPTOR_PIPE, "terminal", "" };
		else if (is_fifo)
			*out = (struct descriptor){ DESCRIPTOR_PIPE, "pipe", "" };
		else
			*out = (struct descriptor){ DESCRIPTOR_FILE, "file", "" };
		g_strlcpy(out->name, target, sizeof(out->name));
	}
}

bool descriptor_read(struct descriptors *descriptors, int id, int fd, struct descriptor *out)
{
	char link[64], target[sizeof(out->name)] = "";

	snprintf(link, sizeof(link), "/proc/%d/fd/%d", id, fd);
	if (readlink(link, target, sizeof(target) - 1) <= 0)
		return false;
	if (g_str_has_prefix(target, "socket:["))
		descriptor_of_socket(descriptors, id, fd,
		                     strtoull(strchr(target, '[') + 1, NULL, 10), out);
	else
		descriptor_of_link(target, *target == '/' && leads_to_fifo(link), out);
	return true;
}
