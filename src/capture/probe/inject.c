#include "capture/probe/inject.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "process/attach/interpreter.h"
#include "process/attach/library_slots.h"
#include "process/attach/refusal.h"
#include "process/attach/remote_call.h"

enum {
	BUSY_ATTEMPTS = 200,
	BUSY_PAUSE_US = 500,
};

/* One visit to a process. Everything that can be worked out is, before a thread is stopped. */
typedef struct visit {
	struct remote_process process;
	GArray *objects, *libraries;
	enum linkage linkage;
	const struct image *image;
	uint64_t base; /* of the probe, or 0 */
	bool preloaded;
	struct linked *linked;
	struct attach_request request;
	int socket;
	int failure; /* errno, from the program's own system call */
} visit_t;

static void visit_deinit(struct visit *visit)
{
	g_clear_pointer(&visit->objects, g_array_unref);
	g_clear_pointer(&visit->libraries, g_array_unref);
	g_clear_pointer(&visit->linked, linked_destroy);
	process_deinit(&visit->process);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(visit_t, visit_deinit)

static bool visit_init(struct visit *visit, int pid, GError **error)
{
	if (!process_init(&visit->process, pid, error))
		return false;
	visit->objects = objects_list(&visit->process);
	visit->libraries = interpreter_libraries(visit->objects, &visit->linkage);
	return true;
}

static bool find_probe(struct injector *injector, struct visit *visit, GError **error)
{
	struct image **image = &injector->images[visit->linkage];
	if (!*image && !(*image = image_create(visit->linkage, error)))
		return false;
	visit->image = *image;
	visit->base = image_find(*image, &visit->process, &visit->preloaded);
	return true;
}

#define FIELD(visit, name)                                                                         \
	((visit)->base + (visit)->image->attachment + offsetof(struct attachment, name))

/* The address that the probe reports to, if it has one. */
static bool current_recorder(const struct visit *visit, char name[WIRE_ADDRESS_SIZE + 1])
{
	memset(name, 0, WIRE_ADDRESS_SIZE + 1);
	return visit->base &&
	       process_read(&visit->process, process_word(&visit->process, FIELD(visit, address)),
	                    name, WIRE_ADDRESS_SIZE) &&
	       *name;
}

static bool is_patched(const struct visit *visit)
{
	return (uint32_t)process_word(&visit->process, FIELD(visit, patched));
}

static bool reports_here(const struct injector *injector, const struct visit *visit)
{
	char name[WIRE_ADDRESS_SIZE + 1];
	return current_recorder(visit, name) && !memcmp(name, injector->address, WIRE_NAME_SIZE);
}

/* A recorder's socket goes when it does, however it ends. */
static bool has_other_recorder(const struct visit *visit)
{
	char name[WIRE_ADDRESS_SIZE + 1];
	if (!current_recorder(visit, name) || (!visit->preloaded && !is_patched(visit)))
		return false;
	g_autofree char *sockets = procfs_file(visit->process.pid, "net/unix", NULL);
	name[WIRE_NAME_SIZE] = '\0';
	return sockets && strstr(sockets, name);
}

static bool has_other_build(const struct visit *visit)
{
	for (unsigned i = 0; i < visit->objects->len && !visit->preloaded; i++) {
		if (image_any_holds(&visit->process,
		                    g_array_index(visit->objects, struct object, i).dynamic))
			return true;
	}
	for (unsigned i = 0; i < visit->request.slot_count; i++) {
		uint64_t target = process_word(&visit->process, visit->request.slots[i].address);
		if (image_any_holds(&visit->process, target) &&
		    (!visit->base || target - visit->base >= visit->image->size))
			return true;
	}
	return false;
}

/* A socket belongs for good to the network namespace of the thread that made it. */
static void make_socket(struct remote_thread *thread, const struct remote_process *writable,
                        void *context)
{
	struct visit *visit = context;
	int handle = (int)syscall(SYS_pidfd_open, visit->process.pid, 0);
	visit->failure = errno;
	if (handle < 0)
		return;
	const uint64_t kind[6] = { AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK };
	int64_t theirs = remote_syscall(thread, SYS_socket, kind);
	visit->failure = (int)-theirs;
	if (theirs >= 0) {
		visit->socket = (int)syscall(SYS_pidfd_getfd, handle, (int)theirs, 0);
		visit->failure = errno;
		remote_syscall(thread, SYS_close, (const uint64_t[6]){ theirs });
	}
	close(handle);
}

static char *network_of(int pid)
{
	return procfs_link(pid, "ns/net") ?: g_strdup("");
}

static bool reach_network(struct injector *injector, struct visit *visit, GError **error)
{
	g_autofree char *network = network_of(visit->process.pid);
	if (g_hash_table_contains(injector->networks, network))
		return true;
	visit->socket = -1;
	if (!remote_run(&visit->process, visit->libraries, make_socket, visit, error))
		return false;
	if (visit->socket < 0)
		return refuse(error, visit->process.pid,
		              "cannot reach its network namespace: %s\n"
		              "Run treadle there: nsenter --net --target %d treadle ...",
		              g_strerror(visit->failure), visit->process.pid);
	if (!session_listen(injector->session, visit->socket, error))
		return false;
	g_hash_table_add(injector->networks, g_steal_pointer(&network));
	return true;
}

/* Never writable and executable at once, which hardened services forbid. */
static bool map_probe(struct remote_thread *thread, const struct remote_process *writable,
                      struct visit *visit)
{
	const uint64_t memory[6] = { 0, visit->image->size, PROT_READ | PROT_EXEC,
		                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1 };
	int64_t base = remote_syscall(thread, SYS_mmap, memory);
	visit->failure = base < 0 ? (int)-base : 0;
	if (base < 0)
		return false;
	if (!linked_write(visit->linked, writable, base)) {
		visit->failure = errno;
		remote_syscall(thread, SYS_munmap, (const uint64_t[6]){ base, visit->image->size });
		return false;
	}
	visit->base = base;
	return true;
}

static bool write_request(const struct remote_process *writable, const struct visit *visit)
{
	const struct attach_request *request = &visit->request;
	struct attach_slot slots[ATTACH_SLOTS] = { 0 };
	for (unsigned i = 0; i < request->slot_count; i++) {
		uint64_t hook = visit->image->hooks[request->slots[i].hook];
		slots[i] = request->slots[i];
		slots[i].hook = hook ? visit->base + hook : 0;
	}
	size_t size =
		(const char *)&request->threads[request->thread_count] - (const char *)request;
	return process_write(writable, FIELD(visit, request), request, size) &&
	       process_write(writable, FIELD(visit, request.slots), slots, sizeof(slots));
}

static void call_probe(struct remote_thread *thread, const struct remote_process *writable,
                       void *context)
{
	struct visit *visit = context;
	uint32_t *result = &visit->request.result;
	*result = ATTACH_PENDING;
	if ((visit->base || map_probe(thread, writable, visit)) && write_request(writable, visit) &&
	    remote_call(thread, visit->base + visit->image->entry, FIELD(visit, address)))
		process_read(&visit->process, FIELD(visit, request.result), result,
		             sizeof(*result));
}

static const char *explain(const struct visit *visit)
{
	switch (visit->request.result) {
	case ATTACH_BUSY:
		return "its GIL's own mutex stayed locked";
	case ATTACH_NO_MEMORY:
		return "it is out of memory";
	case ATTACH_NO_RING:
		return "it could not send treadle a memory file; it may be out of descriptors, or "
		       "forbid memfd_create or Unix sockets";
	case ATTACH_OLD_KERNEL:
		return "the kernel is older than Linux 4.14";
	case ATTACH_SEALED:
		return "its table of library calls cannot be changed";
	default:
		return "a security policy, such as its seccomp filter, stopped the probe";
	}
}

static bool command(struct visit *visit, enum attach_command what, GError **error)
{
	int pid = visit->process.pid;
	visit->request.command = what;
	visit->failure = 0;
	for (int attempt = 0; attempt < BUSY_ATTEMPTS; attempt++) {
		if (!remote_run(&visit->process, visit->libraries, call_probe, visit, error))
			return false;
		if (visit->request.result != ATTACH_BUSY)
			break;
		g_usleep(BUSY_PAUSE_US);
	}
	if (visit->request.result == ATTACH_DONE)
		return true;
	if (!process_is_same(&visit->process))
		return refusal_explain(pid, pid, ESRCH, error);
	if (visit->failure)
		return refuse(error, pid, "it may not map the probe's code: %s\n" START_IT_INSTEAD,
		              g_strerror(visit->failure));
	return refuse(error, pid, "%s\n" START_IT_INSTEAD, explain(visit));
}

void injector_init(struct injector *injector, struct session *session)
{
	*injector = (struct injector){
		.session = session,
		.networks = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
	};
	memcpy(injector->address, session_address(session), WIRE_ADDRESS_SIZE);
	g_hash_table_add(injector->networks, network_of(getpid()));
}

void injector_deinit(struct injector *injector)
{
	for (size_t i = 0; i < G_N_ELEMENTS(injector->images); i++)
		g_clear_pointer(&injector->images[i], image_destroy);
	g_clear_pointer(&injector->networks, g_hash_table_unref);
}

/* The dynamic section of the Python that the probe was last attached to. */
static uint64_t last_python(const struct visit *visit)
{
	return process_word(&visit->process, FIELD(visit, request.dynamic));
}

static bool start(struct injector *injector, struct visit *visit, GError **error)
{
	if (has_other_build(visit))
		return refuse(error, visit->process.pid,
		              "another version of treadle is at work in it\n"
		              "Use that version, or restart the program.");
	/* A fork child has the probe from its parent. */
	if (reports_here(injector, visit) && (visit->preloaded || is_patched(visit)))
		return true;
	if (visit->base && !visit->preloaded && last_python(visit) &&
	    last_python(visit) != visit->request.dynamic)
		return refuse(
			error, visit->process.pid,
			"it has loaded Python anew since treadle last attached\n" START_IT_INSTEAD);
	if (!visit->base &&
	    !(visit->linked = image_link(visit->image, visit->libraries, visit->objects, error)))
		return false;
	if (visit->preloaded)
		visit->request.slot_count = 0;
	else
		library_slots_add(visit->objects, &visit->request);
	memcpy(visit->request.address, injector->address, WIRE_ADDRESS_SIZE);
	return reach_network(injector, visit, error) && command(visit, ATTACH_START, error);
}

static enum injection visit_python(struct visit *visit, int pid, GError **error)
{
	static const enum injection outcomes[] = {
		[SURVEY_FOUND] = INJECTION_DONE,
		[SURVEY_NO_PYTHON] = INJECTION_NO_PYTHON,
		[SURVEY_STARTING] = INJECTION_TOO_EARLY,
		[SURVEY_UNSUPPORTED] = INJECTION_UNSUPPORTED,
	};
	if (!visit_init(visit, pid, error))
		return INJECTION_REFUSED;
	enum survey survey = interpreter_survey(&visit->process, visit->objects, visit->linkage,
	                                        &visit->request, error);
	if (survey == SURVEY_NO_PYTHON || CAN_CALL_REMOTELY)
		return outcomes[survey];
	g_clear_error(error);
	(void)refuse(error, pid, "for Python, this works on x86-64 only\n" START_IT_INSTEAD);
	return INJECTION_UNSUPPORTED;
}

enum injection injector_examine(int pid, GError **error)
{
	g_auto(visit_t) visit = { 0 };
	return visit_python(&visit, pid, error);
}

enum injection injector_start(struct injector *injector, int pid, GError **error)
{
	g_auto(visit_t) visit = { 0 };
	enum injection found = visit_python(&visit, pid, error);
	if (found != INJECTION_DONE)
		return found;
	if (!find_probe(injector, &visit, error))
		return INJECTION_REFUSED;
	if (!reports_here(injector, &visit) && has_other_recorder(&visit)) {
		current_recorder(&visit, injector->other_address);
		(void)refuse(error, pid,
		             "another treadle is already recording it\n"
		             "Stop that one first; find it with: pgrep -a treadle");
		return INJECTION_TAKEN;
	}
	return start(injector, &visit, error) ? INJECTION_DONE : INJECTION_REFUSED;
}

/* Only the images that were loaded can be in a process. */
static bool find_own_probe(struct injector *injector, struct visit *visit, int pid)
{
	return visit_init(visit, pid, NULL) && injector->images[visit->linkage] &&
	       find_probe(injector, visit, NULL) && reports_here(injector, visit) &&
	       is_patched(visit);
}

bool injector_is_in(struct injector *injector, int pid)
{
	g_auto(visit_t) visit = { 0 };
	return find_own_probe(injector, &visit, pid);
}

/* If its host has unloaded it, the GIL and the slots that the probe knows are other memory now. */
static bool python_is_still_there(const struct visit *visit)
{
	uint64_t dynamic = last_python(visit);

	for (unsigned i = 0; i < visit->objects->len; i++) {
		if (g_array_index(visit->objects, struct object, i).dynamic == dynamic)
			return true;
	}
	return false;
}

void injector_stop(struct injector *injector, int pid)
{
	g_auto(visit_t) visit = { 0 };
	/* If this fails, the probe still leaves by itself at its next hook. */
	if (!find_own_probe(injector, &visit, pid) || !python_is_still_there(&visit))
		return;
	visit.request.dynamic = last_python(&visit);
	command(&visit, ATTACH_STOP, NULL);
}
