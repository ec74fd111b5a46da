/* Built with AddressSanitizer. Its defaults take the place of those in treadle's libraries. */
#include <stdio.h>

const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
	return "detect_leaks=0";
}

int main(void)
{
	puts("started");
	return 0;
}
