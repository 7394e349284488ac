// build: -g -O0
// The program catches its own overflow on an alternate stack, jumps out and goes on making calls.
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
static sigjmp_buf escape;
static char room[1 << 16];
void on_segv(int number) { siglongjmp(escape, number); }
int sink(int n) {
    volatile char ballast[2048];
    ballast[0] = 1;
    return sink(n + 1) + ballast[0];
}
int afterwards(int n) { return 2 * n; }
int main(void) {
    sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_segv, .sa_flags = SA_ONSTACK}, NULL);
    if (!sigsetjmp(escape, 1)) sink(0);
    printf("%d\n", afterwards(21));
    return 0;
}
