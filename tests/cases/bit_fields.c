// build: -g -O0
// Bit-fields, signed and not, one of them across a 32-bit boundary.
#include <stdio.h>
struct flags { unsigned ready : 1; int delta : 5; unsigned long span : 40; unsigned last : 3; };
struct flags flip(struct flags f, int after) {
    f.delta = -f.delta;
    f.ready = !f.ready;
    return f;
}
int main(void) {
    struct flags f = flip((struct flags){1, -9, 600000000000, 5}, 8);
    printf("%d %d\n", f.ready, f.delta);
    return 0;
}
