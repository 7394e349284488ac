// build: -g -O2 -mcmodel=large -fPIE -pie
// A tail call's target is a sum of two registers, as a switch's is, and the switch's table has 8-byte offsets.
#include <stdio.h>

volatile int zero;

__attribute__((noinline)) int leaf(int x) { return x + zero; }

__attribute__((noinline)) int pick(int key, int x) {
    switch (key) {
    case 0: return leaf(x);
    case 1: x += 3; /* falls through */
    case 2: return x * 7;
    case 3: return x ^ 9;
    case 4: return -x;
    }
    return 0;
}

int main(void) {
    int sum = 0;
    for (int key = zero; key < 3; key++) sum += pick(key, key + 1);
    printf("%d\n", sum);
}
