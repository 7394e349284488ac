/* Calls the assembly function that its argument names. One whose name starts with "seven" gets seven arguments. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct pair { long low, high; };
struct point { double x, y; };
struct wide { char tag; long a, b, c; };

long twice(long x) { return 2 * x; }
void nothing(void) {}
double half(double x) { return x / 2; }
struct pair make_pair(long x) { return (struct pair){x, x + 1}; }
struct point make_point(void) { return (struct point){1, 2}; }
void fill(long *out) { *out = 7; }
long apply(long (*function)(long), long x) { return function(x) + 1; }

long total(int count, ...)
{
    va_list rest;
    long sum = 0;
    va_start(rest, count);
    while (count--)
        sum += va_arg(rest, long);
    va_end(rest);
    return sum;
}

long pass_wide(long (*function)(struct wide))
{
    struct wide wide;
    wide.tag = 1;
    wide.a = wide.b = wide.c = 2;
    return function(wide);
}

long pass_format(long (*function)(const char *, ...)) { return function("%d %f\n", 1, 2.0); }

static long with_two(long (*function)(long, long *))
{
    long ledger[4] = {1, 2, 3, 4};
    return function(5, ledger) + ledger[0];
}

static long with_seven(long (*function)(long, long, long, long, long, long, long))
{
    long ledger[4] = {1, 2, 3, 4};
    return function(1, 2, 3, 4, 5, 6, 7) + ledger[0];
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        void *function = dlsym(RTLD_DEFAULT, argv[i]);
        printf("%ld\n", strncmp(argv[i], "seven", 5) ? with_two(function) : with_seven(function));
    }
    return 0;
}
