// build: -g -O2 -fno-plt
// Tail calls into libc are rip-relative indirect jumps, one of them a function's only instruction.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define KEEP __attribute__((noinline, noipa))
KEEP size_t length(const char *text) { return strlen(text); }
KEEP double real(const char *text) { return strtod(text, NULL); }
KEEP size_t relay(const char *text) { return length(text + 1); }
int main(void) {
    size_t n = relay("seven");
    printf("%zu %g\n", n, real("2.5"));
    return 0;
}
