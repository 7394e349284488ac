/* At every depth, has the kernel write into a frame that the program itself has not touched. */
#include <stdio.h>
#include <sys/syscall.h>

__attribute__((noinline)) static long fails(void) {
    char buffer[1024];
    long result;
    __asm__ volatile("mov %1, %%eax; syscall" : "=&a"(result) : "i"(SYS_uname), "D"(buffer) : "rcx", "r11", "memory");
    return result != 0;
}

__attribute__((noinline)) static long descend(int levels) {
    volatile long failures = fails();
    return levels == 0 ? failures : descend(levels - 1) + failures;
}

int main(void) { printf("%ld\n", descend(5000)); }
