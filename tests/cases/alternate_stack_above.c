// build: -g -O0
// The alternate signal stack is a local of main, so the handler runs above frames that are still live.
#include <signal.h>
#include <stdio.h>
static volatile int total;
int note(int n) { return total += n; }
void handler(int number) { note(number); }
int inner(void) {
    raise(SIGUSR1);
    return note(100);
}
int outer(void) { return inner() + 1; }
int main(void) {
    char room[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    printf("%d\n", outer());
    return 0;
}
