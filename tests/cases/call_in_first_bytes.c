// build: -g -Os -fcf-protection=none
// A call within the first five bytes of a function must still push its own return address.
#include <stdio.h>
#define KEEP __attribute__((noinline, noipa))
KEEP char *whence(void) { return __builtin_return_address(0); }
KEEP char *direct(void) { return whence() + 1; }
KEEP char *indirect(char *(*callee)(void)) { return callee() + 1; }
KEEP int inside(char *address, void *function) { return (unsigned long)(address - (char *)function) < 64; }
int main(void) {
    int a = inside(direct(), direct);
    int b = inside(indirect(whence), indirect);
    printf("%d %d\n", a, b);
    return 0;
}
