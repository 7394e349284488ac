/* One function for each thing that a bound must see, or say that it cannot. `main` runs the one that argv[1] names. */
#include <alloca.h>
#include <stdlib.h>
#include <string.h>

#define KEPT __attribute__((noinline))
#define FRAME(bytes) volatile char room[bytes]; room[one - 1] = n
volatile int one = 1;

KEPT int small(int n) { FRAME(200); return room[0]; }
KEPT int medium(int n) { FRAME(3000); return room[0]; }
KEPT int large(int n) { FRAME(4000); return room[0]; }
KEPT int huge(int n) { FRAME(90000); return room[0]; }

KEPT int branches(int n) { FRAME(500); return room[0] ? medium(n) + 1 : large(n) + 2; }
KEPT int jumps(int n) { FRAME(500); return large(room[0]); }

KEPT int odd(int n);
KEPT int even(int n) { return n ? odd(n - one) : medium(n); }
KEPT int odd(int n) { return n ? even(n - one) : small(n); }

KEPT int term(int n);
KEPT int expr(int n) { FRAME(300); n = n ? term(n - 1) : medium(n); return n + room[0]; }
KEPT int term(int n) { FRAME(600); n = expr(n); return n + room[0]; }

KEPT int grows(int n) { volatile char *block = alloca(n); block[0] = 0; return small(n) + block[0]; }

static int (*const table[])(int) = {small, medium};
KEPT int by_table(int n) { return table[n & 1](n) + 1; }

KEPT static int apply(int (*function)(int), int n) { return function(n) + 1; }
KEPT int by_argument(int n) { return apply(small, n) + apply(large, n); }

int (*volatile hook)(int) = huge;
KEPT int by_hook(int n) { return hook(n) + 1; }

KEPT int by_number(int n) { return ((int (*)(int))((long)hook * one))(n) + 1; }

KEPT static int order(const void *a, const void *b) { return medium(*(int *)a - *(int *)b) + 1; }
KEPT int sorts(int n) { int pair[] = {n, one}; qsort(pair, 2, sizeof *pair, order); return pair[0]; }

int main(int count, char **words) {
    int n = count > 2 ? atoi(words[2]) : 1;
    if (count > 1 && !strcmp(words[1], "expr")) expr(n);
    if (count > 1 && !strcmp(words[1], "by_number")) by_number(n);
    return 0;
}
