// build: -g -O1
// A call that never returns is its function's last instruction, so it returns "to" the next function.
#include <stdio.h>
#include <stdlib.h>
#define KEEP __attribute__((noinline, noipa))
KEEP __attribute__((noreturn)) void die(int code) {
    printf("dying %d\n", code);
    fflush(stdout);
    abort();
}
KEEP void insist(int code) { die(code + 1); }
KEEP int neighbour(int n) { return n + 1; }
int main(void) { insist(neighbour(1)); }
