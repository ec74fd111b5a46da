/* Finding the libraries that treadle loads into programs, and whether a program can load them. */
#pragma once

#include <glib.h>

enum linkage {
	LINKAGE_GLIBC, /* also anything that cannot be told */
	LINKAGE_MUSL,
	LINKAGE_STATIC,
	LINKAGE_PRIVILEGED, /* set-user-ID or the like, so the loader ignores LD_PRELOAD */
	LINKAGE_FOREIGN,    /* built for another word size or processor */
};

/* A script counts as its interpreter. */
enum linkage program_linkage(const char *path);

/* The path of libtreadle-NAME.so, or NULL. */
char *guest_path(const char *name, enum linkage linkage, GError **error);
