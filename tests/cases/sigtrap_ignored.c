// build: -g -O0
// SIGTRAP is ignored, then blocked by another handler's mask; calls must change neither.
#include <signal.h>
#include <stdio.h>
static volatile int blocked;
int step(int n) { return n + 1; }
void handler(int number) {
    sigset_t now;
    step(number);
    sigprocmask(SIG_BLOCK, NULL, &now);
    blocked = sigismember(&now, SIGTRAP);
}
int main(void) {
    signal(SIGTRAP, SIG_IGN);
    step(1);
    raise(SIGTRAP);
    struct sigaction action = {.sa_handler = handler};
    sigfillset(&action.sa_mask);
    sigaction(SIGUSR1, &action, NULL);
    raise(SIGUSR1);
    printf("blocked=%d ignored=%d\n", blocked, signal(SIGTRAP, SIG_DFL) == SIG_IGN);
    return 0;
}
