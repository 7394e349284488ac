// build: -g -O0
// siglongjmp leaves two nested signal handlers and the frames that they interrupted.
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
static sigjmp_buf escape;
void poke(int number) { raise(number); }
void on_second(int number) { siglongjmp(escape, number); }
void on_first(int number) { poke(number + 2); }
int after(int n) { return n + 1; }
int guard(void) {
    if (!sigsetjmp(escape, 1)) poke(SIGUSR1);
    return after(4);
}
int main(void) {
    signal(SIGUSR1, on_first);
    signal(SIGUSR2, on_second);
    int a = guard();
    int b = guard();
    printf("%d %d\n", a, b);
    return 0;
}
