// build: -g -O0
// A coroutine's stack is a local array, so its addresses lie between those of live frames.
#include <stdio.h>
#include <ucontext.h>
static ucontext_t home, away;
static int slot;
int yield(int value) {
    slot = value;
    swapcontext(&away, &home);
    return -value;
}
void body(void) { slot = yield(yield(1) + 3); }
int resume(int turn) {
    swapcontext(&home, &away);
    return 100 * turn + slot;
}
int host(void) {
    char room[1 << 16];
    getcontext(&away);
    away.uc_stack = (stack_t){.ss_sp = room, .ss_size = sizeof room};
    away.uc_link = &home;
    makecontext(&away, body, 0);
    for (int turn = 1; turn <= 3; turn++) printf("%d\n", resume(turn));
    return 9;
}
int main(void) { return host(); }
