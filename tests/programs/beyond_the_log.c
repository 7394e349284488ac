/* Does what its argument names, which the write log cannot follow, and then shows that all is as it should be. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static volatile int traps;
static void count(int number) { traps++; }
static int constant(void) { return 0x11223344; }

int main(int argc, char **argv) {
    int before = constant();
    if (!strcmp(argv[1], "single-step")) {
        signal(SIGTRAP, count);
        __asm__ volatile("pushf; orl $256, (%rsp); popf; nop; nop; nop; pushf; andl $~256, (%rsp); popf");
    } else {
        pwrite(open("/proc/self/mem", O_RDWR), &(int){7}, 4, (long)&traps);
    }
    printf("%x %d\n", before, traps);
}
