#include <stdio.h>

int pick(int n, int k) {
    if (k == 0 || k == n) return 1;
    int with = pick(n - 1, k - 1);
    int without = pick(n - 1, k);
    return with + without;
}

int main(void) {
    printf("%d\n", pick(3, 1));
    return 0;
}
