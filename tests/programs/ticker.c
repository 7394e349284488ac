// Makes calls until a file called "stop" appears; a link called "pid" says that it has begun.
#include <stdio.h>
#include <unistd.h>

int tick(int n) { return n + 1; }

int main(void) {
    alarm(300); // A failed test must not leave it running for ever.
    int ticks = tick(0);
    char pid[16];
    sprintf(pid, "%d", getpid());
    symlink(pid, "pid");
    while (access("stop", F_OK)) {
        ticks = tick(ticks);
        usleep(200);
    }
    printf("%d\n", ticks);
    return 0;
}
