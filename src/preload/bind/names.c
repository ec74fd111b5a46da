#include "preload/bind/names.h"

#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "preload/bind/slot.h"
#include "preload/common/libc.h"
#include "preload/common/python.h"

__attribute__((weak, visibility("default"))) const char *Py_GetVersion(void);

static const struct python *python;

/* Python 3.14 tells the kernel the start of the name that was chosen, which is no new name. */
static THREAD_LOCAL struct kernel_name chosen_name;

static __typeof__(&pthread_setname_np) next_setname(void)
{
	return NEXT(pthread_setname_np);
}

__attribute__((constructor)) static void prepare_hooks(void)
{
	KEEP_ERRNO;

	next_setname();
	if (Py_GetVersion && slot_goes_by_name())
		python = python_at((uintptr_t)Py_GetVersion);
}

/* The kernel builds the id of a thread's CPU clock from its tid. */
int names_tid_of(pthread_t thread)
{
	clockid_t clock;
	return pthread_getcpuclockid(thread, &clock) ? 0 : ~(clock >> 3);
}

/* Before 3.14 the kernel never learns a threading.Thread's name, so it is read from start(). */
static bool read_python_name(char name[CPY_NAME_MAX])
{
	if (!python || !python->cpy.layout || python->free_threaded)
		return false;
	/* Only while the caller holds the GIL does nothing change underfoot. */
	void *state = python->current_state();
	return state && state == python->own_state() &&
	       cpy_starting_thread_name(&python->cpy, (uintptr_t)state, name);
}

static struct kernel_name cut_name(const char *name)
{
	struct kernel_name cut = { "" };
	memcpy(cut.text, name, strnlen(name, BIND_NAME_MAX));
	return cut;
}

struct kernel_name names_place_thread(pthread_t thread)
{
	struct kernel_name inherited = { "" }, chosen = { "" };
	char name[CPY_NAME_MAX];

	if (slot_goes_by_name())
		syscall(SYS_prctl, PR_GET_NAME, inherited.text);
	if (read_python_name(name) && slot_is_for(name))
		chosen = cut_name(name);
	slot_place_thread(names_tid_of(thread), *chosen.text || slot_is_for(inherited.text));
	return chosen;
}

void names_enter_thread(struct kernel_name chosen_as)
{
	chosen_name = chosen_as;
}

static void rename_thread(int tid, const char *name)
{
	struct kernel_name cut = cut_name(name);
	bool is_chosen_name = *cut.text && !strncmp(cut.text, chosen_name.text, strlen(cut.text)) &&
	                      tid == syscall(SYS_gettid);

	if (!is_chosen_name)
		slot_place_thread(tid, slot_is_for(cut.text));
}

HOOK int pthread_setname_np(pthread_t thread, const char *name)
{
	/* Asked first: once it has its name, a detached thread may end and be freed. */
	int tid = slot_goes_by_name() ? names_tid_of(thread) : 0;
	int failure = next_setname()(thread, name);

	if (tid && !failure)
		rename_thread(tid, name);
	return failure;
}

HOOK int prctl(int option, ...)
{
	unsigned long words[4];
	va_list arguments;

	va_start(arguments, option);
	for (int i = 0; i < 4; i++)
		words[i] = va_arg(arguments, unsigned long);
	va_end(arguments);

	/* Not NEXT: allocators name their memory with prctl, and dlsym may allocate. */
	int result = syscall(SYS_prctl, option, words[0], words[1], words[2], words[3]);
	if (option == PR_SET_NAME && !result && slot_goes_by_name())
		rename_thread(syscall(SYS_gettid), (const char *)words[0]);
	return result;
}
