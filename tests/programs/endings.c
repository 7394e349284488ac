// Ends, three calls deep, in the way that its argument names.
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void inner(const char *way) {
    if (!strcmp(way, "exit")) exit(3);
    if (!strcmp(way, "_exit")) _exit(4);
    if (!strcmp(way, "fault")) *(volatile int *)0 = 1;
    if (!strcmp(way, "kill")) raise(SIGKILL);
    if (!strcmp(way, "pthread_exit")) pthread_exit(NULL);
    if (!strcmp(way, "exec")) execl("/bin/true", "true", NULL);
}

void outer(const char *way) { inner(way); }

int main(int argc, char **argv) { outer(argv[1]); }
