#include "linux/linkage.h"

#include <fcntl.h>
#include <gelf.h>
#include <glib.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

extern const ElfW(Ehdr) __ehdr_start;

static enum linkage elf_linkage(Elf *elf, int fd)
{
	GElf_Ehdr file;
	GElf_Phdr segment;

	if (!gelf_getehdr(elf, &file))
		return LINKAGE_GLIBC;
	if (file.e_machine != __ehdr_start.e_machine ||
	    file.e_ident[EI_CLASS] != __ehdr_start.e_ident[EI_CLASS])
		return LINKAGE_FOREIGN;
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		char loader[256] = { 0 };
		if (segment.p_type == PT_INTERP &&
		    pread(fd, loader, sizeof(loader) - 1, segment.p_offset) > 0)
			return strstr(loader, "musl") ? LINKAGE_MUSL : LINKAGE_GLIBC;
	}
	return LINKAGE_STATIC;
}

static bool gains_privilege(const char *path)
{
	struct stat file;
	struct statvfs mount;

	if (stat(path, &file) || (!statvfs(path, &mount) && mount.f_flag & ST_NOSUID))
		return false;
	return (file.st_mode & S_ISUID && file.st_uid != getuid()) ||
	       (file.st_mode & S_ISGID && file.st_gid != getgid()) ||
	       (getuid() && getxattr(path, "security.capability", NULL, 0) > 0);
}

enum linkage program_linkage(const char *path)
{
	enum {
		SCRIPT_DEPTH = 5
	}; /* as the kernel allows */
	char head[256], interpreter[256];

	elf_version(EV_CURRENT);
	for (int depth = 0; depth < SCRIPT_DEPTH; depth++) {
		int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
		ssize_t got = fd < 0 ? 0 : read(fd, head, sizeof(head) - 1);

		head[MAX(got, 0)] = 0;
		if (sscanf(head, "#!%255s", interpreter) == 1) {
			close(fd);
			path = interpreter;
			continue;
		}
		Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
		enum linkage linkage =
			gains_privilege(path) ? LINKAGE_PRIVILEGED : elf_linkage(elf, fd);
		elf_end(elf);
		if (fd >= 0)
			close(fd);
		return linkage;
	}
	return LINKAGE_GLIBC;
}
