// build: -g -O0
// A hand-written context switch, with no symbol type and no libc call, moves between two stacks.
#include <stdio.h>
void transfer(void **save, void *load);
__asm__(".text\n"
        "transfer: push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret\n");
static void *home, *away, *room[4096] __attribute__((aligned(16)));
static int slot;
int yield(int value) {
    slot = value;
    transfer(&away, home);
    return value + 1;
}
void counter(void) {
    for (int n = 10;;) n = yield(n);
}
int resume(void) {
    transfer(&home, away);
    return slot;
}
int main(void) {
    room[4094] = (void *)counter;
    away = &room[4094 - 6];
    for (int i = 0; i < 3; i++) printf("%d\n", resume());
    return 0;
}
