// build: clang -g -Os
// A conditional jump is a tail call when it is taken and nothing when it is not.
#include <stdio.h>
#define KEEP __attribute__((noinline))
volatile int input[2] = {5, 0};
KEEP int positive(int n) { return n * 3; }
KEEP int other(int n) { return n - 7; }
KEEP int choose(int n) { return n > 0 ? positive(n) : other(n); }
int main(void) {
    int a = choose(input[0]);
    int b = choose(input[1]);
    printf("%d %d\n", a, b);
    return 0;
}
