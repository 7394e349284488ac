// build: -g -O0
// posix_spawn shares the address space until the exec; the parent's later calls must still be seen.
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
int code(int n) { return n + 10; }
int spawn(char *path) {
    pid_t child;
    int status;
    posix_spawn(&child, path, NULL, NULL, (char *[]){path, "child", NULL}, (char *[]){NULL});
    waitpid(child, &status, 0);
    return WEXITSTATUS(status);
}
int main(int argc, char **argv) {
    if (argc > 1) return code(argc);
    printf("%d\n", code(spawn(argv[0])));
    return 0;
}
