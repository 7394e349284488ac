// build: -g -O2
// gcc's DWARF swaps the halves of a clone's __int128.
#include <stdio.h>

volatile int two = 2, calls;
volatile double sink;

static __attribute__((noinline)) void convert(int unused, __int128 wide) {
    wide += two;
    sink = wide;
}

int main(void) {
    convert(0, two);
    convert(0, two + 1);
    printf("%g\n", sink);
}
