/* usage: bind_wrapper PROGRAM   Runs the program as its child, as "uv run" does. */
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	int status = 1;

	if (argc > 1 && !fork()) {
		execv(argv[1], argv + 1);
		_exit(127);
	}
	wait(&status);
	return status != 0;
}
