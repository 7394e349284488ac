// Six arguments in registers, two on the stack
#include <stdio.h>

long sum(long a, long b, long c, long d, long e, long f, long g, long h) {
    return a + b + c + d + e + f + g + h;
}

int main(void) {
    long total = sum(1, 2, 3, 4, 5, 6, 7, 8);
    printf("%ld\n", total);
    return 0;
}
