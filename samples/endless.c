// Recursion that misses its base case overflows the stack
#include <stdio.h>

int sum_even(int n) {
    if (n == 0) return 0;
    return n + sum_even(n - 2);
}

int main(void) {
    printf("%d\n", sum_even(7));
    return 0;
}
