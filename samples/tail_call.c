// A tail call reuses its caller's frame
// cflags: -O2
#include <stdio.h>

__attribute__((noinline)) int square(int n) {
    return n * n;
}

__attribute__((noinline)) int square_next(int n) {
    return square(n + 1);
}

int main(int argc, char **argv) {
    printf("%d\n", square_next(argc + 2));
    return 0;
}
