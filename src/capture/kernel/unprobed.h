/* Notes on watched processes that are plainly Pythons, yet report no GIL: why, and the remedy. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The file's own name if that is a Python's, such as "python3.12", else NULL. The caller frees it.
 */
char *unprobed_python_name(const char *path);
/* Why the program cannot carry a probe, and the remedy; else NULL. `python` is that name, or NULL.
 */
const char *unprobed_obstacle(const char *path, const char *python);

struct tasks;
struct unprobed;

struct unprobed *unprobed_create(struct tasks *tasks);
void unprobed_destroy(struct unprobed *unprobed);

void unprobed_poll(struct unprobed *unprobed, uint64_t now, bool last);
