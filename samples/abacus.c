// Locals that share a name but not a frame
#include <stdio.h>

int calculator(int data) {
    printf("calculator\n");
    return data + 1;
}

int computer(int data) {
    printf("computer one\n");
    int rc = calculator(data + 1);
    printf("computer two\n");
    return rc;
}

int abacus(int info) {
    int rc = 1;
    printf("abacus one\n");
    rc += computer(info);
    printf("abacus two, rc = %d\n", rc);
    return rc;
}

int main(void) {
    int result = abacus(0);
    printf("result = %d\n", result);
    return 0;
}
