// Recursion: the Fibonacci numbers
#include <stdio.h>
#include <stdlib.h>

int fib(int n) {
    if (n < 2) return n;
    return fib(n - 1) + fib(n - 2);
}

int main(int argc, char **argv) {
    int x = fib(argc > 1 ? atoi(argv[1]) : 3);
    printf("%d\n", x);
    return 0;
}
