/* How a program is linked, which decides whether it can load a library of treadle's. */
#pragma once

enum linkage {
	LINKAGE_GLIBC, /* also anything that cannot be told */
	LINKAGE_MUSL,
	LINKAGE_STATIC,
	LINKAGE_PRIVILEGED, /* set-user-ID or the like, so the loader ignores LD_PRELOAD */
	LINKAGE_FOREIGN,    /* built for another word size or processor */
};

/* A script counts as its interpreter. */
enum linkage program_linkage(const char *path);
