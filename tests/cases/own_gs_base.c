// build: -g -O0
// The program keeps data of its own behind %gs, from the middle of the run on.
#include <asm/prctl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>
static long area[64] = {42};
long peek(void) {
    long value;
    __asm__ volatile("mov %%gs:0, %0" : "=r"(value));
    return value;
}
long sum(void) {
    long total = 0;
    for (int i = 0; i < 64; i++) total += area[i];
    return total;
}
int main(void) {
    long before = sum();
    syscall(SYS_arch_prctl, ARCH_SET_GS, area);
    long seen = peek();
    printf("%ld %ld %ld\n", before, seen, sum());
    return 0;
}
