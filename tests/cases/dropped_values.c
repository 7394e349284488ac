// build: -g -O2
// Static functions lose unused arguments and results, while DWARF keeps them: the registers hold something else.
#include <stdio.h>
#define LOCAL static __attribute__((noinline))
volatile int input[3] = {9, 3, 7}, sink;
LOCAL int scale(int unused, int factor, int n) { return factor * n; }
LOCAL int store(int n) {
    sink = n * 5;
    return n + 1000;
}
int main(void) {
    int a = scale(input[0], 3, input[2]);
    int b = scale(input[1], 3, input[0]);
    store(input[1]);
    store(input[2]);
    printf("%d %d %d\n", a, b, sink);
    return 0;
}
