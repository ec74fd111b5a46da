/* Calls a 64-bit variant by its own name, as Rust's programs do under musl too. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/types.h>

ssize_t read_at(int fd, void *data, size_t size, off_t at) __asm__("pread64");

int main(void)
{
	char byte;

	puts(dlerror() ?: "no error");
	return printf("%zd\n", read_at(open("/dev/zero", O_RDONLY), &byte, 1, 0)) < 0;
}
