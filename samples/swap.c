// Pointers let a callee change its caller's frame
#include <stdio.h>

void swap(int *x, int *y) {
    int kept = *x;
    *x = *y;
    *y = kept;
}

int main(void) {
    int a = 1;
    int b = 2;
    swap(&a, &b);
    printf("a = %d, b = %d\n", a, b);
    return 0;
}
