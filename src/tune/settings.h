/* The changes that `tune` can make to a command, and the candidates that are built from them. */
#pragma once

#include "topology/machine.h"
#include "tune/search.h"
#include "tune/traits.h"

enum {
	SETTINGS_GIVEN_MAX = 200
};

struct settings;

/* The command stays the caller's. */
struct settings *settings_create(char **command);
void settings_destroy(struct settings *settings);
typedef struct settings Settings;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Settings, settings_destroy)

/* "NAME=VALUE" */
bool settings_add_variable(struct settings *settings, const char *text, GError **error);
/* "NAME=1,2,4" or "NAME=1..8", for each {NAME} in the command. The first value is the default. */
bool settings_add_parameter(struct settings *settings, const char *text, GError **error);
/* Those that suit such a program. Without a machine, none that depends on its CPUs. */
void settings_add_suited(struct settings *settings, const struct traits *traits,
                         const struct machine *machine);

int settings_count(const struct settings *settings);
/* A candidate that has the settings of these indexes: none for the default. */
struct candidate settings_candidate(const struct settings *settings, const int *indexes, int count);
