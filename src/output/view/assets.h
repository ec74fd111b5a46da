/* The files of viewer/, built into the command by embed.sh. */
#pragma once

struct asset {
	const char *name, *text;
};

/* Ends with a NULL name. */
extern const struct asset assets[];
