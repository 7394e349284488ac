// Structs return in registers or by a hidden pointer
#include <stdio.h>

struct pair { long lo, hi; };
struct triple { long x, y, z; };

struct pair make_pair(long n) {
    struct pair p = {n, n + 1};
    return p;
}

struct triple make_triple(long n) {
    struct triple t = {n, n + 1, n + 2};
    return t;
}

int main(void) {
    struct pair small = make_pair(1);
    struct triple large = make_triple(10);
    printf("%ld %ld\n", small.hi, large.z);
    return 0;
}
