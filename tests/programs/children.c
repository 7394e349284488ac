// Starts a child in the way that its first argument names; the second is a program to run.
// No function takes or returns a process id, so that the events repeat.
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int twice(int n) { return 2 * n; }

int in_child(void) { return fork() == 0; }

int main(int argc, char **argv) {
    pid_t child;
    if (!strcmp(argv[1], "fork") && in_child()) return twice(4);
    if (!strcmp(argv[1], "exec")) execv(argv[2], argv + 2);
    if (!strcmp(argv[1], "vfork") && vfork() == 0) execv(argv[2], argv + 2);
    if (!strcmp(argv[1], "spawn")) posix_spawn(&child, argv[2], NULL, NULL, argv + 2, (char *[]){NULL});
    if (!strcmp(argv[1], "orphan")) {
        int ends[2];
        pipe(ends);
        if (fork()) return 0;
        close(ends[1]);
        read(ends[0], &child, 1); // Returns when the parent is gone.
        return twice(5);
    }
    int status;
    wait(&status);
    return twice(WEXITSTATUS(status));
}
