// Does some work, then prints every byte of its stack, dead ones included. Build it with -static -e start.
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/personality.h>
#include <unistd.h>

// Before libc derives its canary and pointer guard from AT_RANDOM (25), make that zero.
__asm__(".globl start\n"
        "start: mov (%rsp), %rax\n"
        "       lea 16(%rsp,%rax,8), %rsi\n"
        "1:     lodsq; test %rax, %rax; jnz 1b\n"
        "2:     add $16, %rsi; cmpq $25, -16(%rsi); jne 2b\n"
        "       mov -8(%rsi), %rax; movq $0, (%rax); movq $0, 8(%rax)\n"
        "       jmp _start\n");

#define KEEP __attribute__((noinline))
struct wide { long cell[5]; };
static jmp_buf back;

KEEP int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
KEEP struct wide fill(long seed) { return (struct wide){{seed, seed + 1, seed + 2}}; }
KEEP double mix(struct wide w, double x, long double y) { return w.cell[2] * x + y; }
KEEP long red_zone(long n) {
    volatile long cell[12];
    for (int i = 0; i < 12; i++) cell[i] = n + i;
    return cell[11];
}
KEEP void bail(int left) { left ? bail(left - 1) : longjmp(back, 1); }
KEEP int order(const void *a, const void *b) { return strcmp(a, b); }

int main(int argc, char **argv) {
    if (argc == 1) {
        personality(ADDR_NO_RANDOMIZE);
        execve("/proc/self/exe", (char *[]){"program", "again", NULL}, (char *[]){NULL});
    }
    char words[][4] = {"d", "b", "c", "a"};
    qsort(words, 4, 4, order);
    if (!setjmp(back)) bail(3);
    // Enough calls to fill a probe's buffer several times.
    volatile double sum = fib(argc + 21) + mix(fill(argc), 0.5, 2) + red_zone(argc);
    // Copied first, because printing would overwrite the dead frames.
    static unsigned char copy[64 << 10];
    volatile char *bottom = argv[1] - sizeof copy;
    for (size_t i = 0; i < sizeof copy; i++) copy[i] = bottom[i];
    for (size_t i = 0; i < sizeof copy; i++) printf("%02x%s", copy[i], i % 32 == 31 ? "\n" : "");
    return 0;
}
