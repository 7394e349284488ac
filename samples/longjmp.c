// longjmp ends activations that never return
#include <setjmp.h>
#include <stdio.h>

jmp_buf escape;

void inner(void) {
    longjmp(escape, 1);
}

void outer(void) {
    inner();
    printf("never printed\n");
}

void recover(void) {
    printf("recovered\n");
}

int main(void) {
    if (setjmp(escape) == 0) outer();
    else recover();
    return 0;
}
