// Built without debug info. Each function takes its arguments in another way.
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define KEEP __attribute__((noinline))
volatile int one = 1;

KEEP int twice(int unused, int n) { return 2 * n; }
KEEP int forward(int unused, int n) { return twice(unused, n) + 1; }
KEEP double mean(double a, float b) { return (a + b) / 2; }
KEEP long eight(long a, long b, long c, long d, long e, long f, long g, int h) { return a + b + c + d + e + f + g + h; }
KEEP void fill(char *text, int length) { memset(text, 'a', length); text[length] = 0; }

KEEP double total(int count, ...)
{
    va_list rest;
    va_start(rest, count);
    double sum = 0;
    while (count-- > 0) sum += va_arg(rest, double) * va_arg(rest, int);
    va_end(rest);
    return sum;
}

int main(void)
{
    char text[12];
    int k = one;
    fill(text, 5 * k);
    int a = forward(k, -3 * k);
    double b = mean(1.5 * k, 2 * k);
    long c = eight(k, 2, 3, 4, 5, 6, 7, 8);
    printf("%p %s %d %g %ld %g\n", (void *)text, text, a, b, c, total(k, 2.5, 2));
    return 0;
}
