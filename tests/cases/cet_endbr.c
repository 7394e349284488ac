// build: -g -O2 -fcf-protection=full
// endbr64 opens each function and follows setjmp, and the switch jumps with a notrack prefix.
#include <setjmp.h>
#include <stdio.h>
#define KEEP __attribute__((noinline, noipa))
static jmp_buf escape;
KEEP int same(int n) { return n; }
KEEP int bail(int n) { longjmp(escape, n); }
int (*volatile pointer)(int) = same;
KEEP int pick(int n) {
    switch (n) {
    case 0: return pointer(40);
    case 1: return same(n) + 1;
    case 2: return same(n) * 5;
    case 3: return same(n) - 9;
    case 4: return bail(n) + 1;
    default: return n;
    }
}
int main(void) {
    if (!setjmp(escape))
        for (int n = 0;; n += 2) printf("%d\n", pick(n));
    printf("%d\n", same(-1));
    return 0;
}
