// build: -g -O2
// An indirect jump through a table stays inside its function; some of its targets are a few bytes before a ret.
#include <stdio.h>
#define KEEP __attribute__((noinline, noipa))
KEEP int twice(int n) { return 2 * n; }
KEEP int apply(int op, int n) {
    switch (op) {
    case 0: n++; /* fall through */
    case 1: return n;
    case 2: return -n;
    case 3: return twice(n);
    case 4: return twice(n) + 1;
    case 5: return n * n;
    default: return 0;
    }
}
int main(void) {
    for (int op = 0; op < 7; op++) printf("%d\n", apply(op, 7));
    return 0;
}
