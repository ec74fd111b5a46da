/* Starting and stopping the probe in one running process. */
#pragma once

#include "capture/session.h"
#include "process/attach/image.h"

struct injector {
	struct session *session; /* only starting uses it */
	char address[WIRE_ADDRESS_SIZE], other_address[WIRE_ADDRESS_SIZE + 1];
	struct image *images[LINKAGE_MUSL + 1];
	GHashTable *networks; /* the namespaces in which the session listens */
};

void injector_init(struct injector *injector, struct session *session);
void injector_deinit(struct injector *injector);

enum injection {
	INJECTION_DONE,
	INJECTION_NO_PYTHON,   /* not yet, at least */
	INJECTION_TOO_EARLY,   /* its Python has not started */
	INJECTION_UNSUPPORTED, /* its Python can carry no probe */
	INJECTION_TAKEN,       /* its probe reports to the treadle at `other_address` */
	INJECTION_REFUSED,
};

/* What injector_start() would find. It only reads. */
enum injection injector_examine(int pid, GError **error);
/* Sets the error unless it is done or there is no Python. A refusal leaves the program's calls as
 * they were. */
enum injection injector_start(struct injector *injector, int pid, GError **error);

/* Whether the process's calls still lead to a probe that reports to this session. */
bool injector_is_in(struct injector *injector, int pid);
void injector_stop(struct injector *injector, int pid);
