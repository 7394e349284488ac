// build: -g -O2
// A handler switches user threads by a tail call, and so comes back to its stack without passing a probe.
#include <signal.h>
#include <stdio.h>
#include <ucontext.h>

static ucontext_t contexts[2];
static char stack[1 << 16];
static volatile int running, turns;

void tick(int number) {
    int old = running;
    running = !old;
    swapcontext(&contexts[old], &contexts[!old]);
}

__attribute__((noinline)) void turn(void) {
    raise(SIGUSR1);
    turns++;
}

void worker(void) {
    for (;;) turn();
}

int main(void) {
    getcontext(&contexts[1]);
    contexts[1].uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&contexts[1], worker, 0);
    signal(SIGUSR1, tick);
    turn();
    turn();
    printf("%d\n", turns);
}
