// A signal handler: an activation that nobody called
#include <signal.h>
#include <stdio.h>

volatile sig_atomic_t caught;

void handler(int number) {
    caught = number;
}

void work(void) {
    raise(SIGUSR1);
}

int main(void) {
    signal(SIGUSR1, handler);
    work();
    printf("caught signal %d\n", caught);
    return 0;
}
