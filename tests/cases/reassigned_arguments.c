// build: -g -O2
// Opening statements take no instruction, so DWARF has their effect at the entry already.
#include <stdio.h>

#define CALLED __attribute__((noinline))
struct pair { double weight; long count; };
volatile int one = 1, sink;

static CALLED int swapped(int unused, int a, int b) {
    int old = a;
    a = b;
    b = old;
    return a - 2 * b;
}

static CALLED int cleared(int n, int step) {
    int left = n;
    n = 0;
    while (left--) n += step * one;
    return n;
}

CALLED int half_read(struct pair pair) { return sink = pair.weight; }

int main(void) {
    int sum = swapped(0, one + 9, one + 19);
    sum += cleared(one + 2, one + 4);
    sum += half_read((struct pair){2.5, 34});
    printf("%d\n", sum);
}
