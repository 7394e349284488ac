/* Correct C for which compilers write what would be suspect in a student's assembly. */
#include <alloca.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))

struct bits { unsigned low : 3, middle : 9, high : 4; };
struct wide { char tag; long a, b, c; };
struct maybe { long value; int is_set; };

static jmp_buf way_back;

APART double mean(int count, ...)
{
    va_list rest;
    double sum = 0;
    va_start(rest, count);
    for (int i = 0; i < count; i++)
        sum += va_arg(rest, double) * va_arg(rest, int);
    va_end(rest);
    return sum / count;
}

APART int some_bits(int n)
{
    struct bits bits;
    bits.middle = n;
    return *(volatile struct bits *)&bits, bits.middle;
}

APART long change(struct wide wide) { wide.b = wide.a; return *(volatile long *)&wide.b + wide.tag; }
APART struct maybe find(int n) { struct maybe it; it.is_set = n > 5; if (n > 5) it.value = n; return it; }
APART long or_else(struct maybe it) { return it.is_set ? it.value : 0; }
APART long eight(long a, long b, long c, long d, long e, long f, long g, long h) { return a + b + c + d + e + f + g * h; }
APART long swapped(long a, long b, long c, long d, long e, long f, long g, long h) { return eight(a, b, c, d, e, f, h, 1); }
APART void *caller(void) { return __builtin_return_address(0); }

APART int realigned(int n, long a, long b, long c, long d, long e, long f)
{
    _Alignas(64) char fixed[64];
    char *grown = alloca(n + 1), varying[n + 8];
    memset(fixed, 1, sizeof fixed), memset(grown, 2, n + 1), memset(varying, 3, n + 8);
    return snprintf(fixed, sizeof fixed, "%d %d %ld", grown[n], varying[n], f);
}

APART int leaf(int n)
{
    volatile int squares[28];
    for (int i = 0; i < 28; i++)
        squares[i] = i * i;
    switch (n) {
    case 0: return squares[3];
    case 1: return squares[n] + 7;
    case 2: return 9 * n;
    case 3: return squares[2 * n];
    case 4: return -n;
    default: return 0;
    }
}

APART void jump_back(int n) { if (n) longjmp(way_back, n); }
static int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

int main(int argc, char **argv)
{
    struct wide wide;
    int numbers[] = {3, argc, 2};
    wide.tag = 1, wide.a = argc;
    qsort(numbers, 3, sizeof *numbers, compare);
    if (!setjmp(way_back))
        jump_back(argc);
    printf("%f %d %ld %ld\n", mean(2, 1.5, 2, 2.5, argc), some_bits(argc), change(wide), or_else(find(argc)));
    printf("%ld %d %d %d\n", swapped(1, 2, 3, 4, 5, 6, 7, argc), !caller(), realigned(argc, 1, 2, 3, 4, 5, 6), leaf(argc));
    exit(0);
}
