// build: -g -O2
// An interpreter jumps to labels held in data, with no frame, just as an indirect tail call would.
#include <stdio.h>
#define KEEP __attribute__((noinline, noipa))
KEEP int finish(int n) { return n + 1000; }
KEEP int interpret(const unsigned char *code, int n) {
    static void *const labels[] = {&&halt, &&increment, &&twice, &&leave};
    goto *labels[*code++];
increment:
    n++;
    goto *labels[*code++];
twice:
    n *= 2;
    goto *labels[*code++];
leave:
    return finish(n);
halt:
    return n;
}
int main(void) {
    int a = interpret((unsigned char[]){1, 2, 2, 0}, 1);
    int b = interpret((unsigned char[]){2, 1, 3}, 5);
    printf("%d %d\n", a, b);
    return 0;
}
