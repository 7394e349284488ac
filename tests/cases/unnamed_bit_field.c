// build: -g -O0
// DWARF leaves out an unnamed bit-field, which moves gcc's struct from an xmm register to a general one.
#include <stdio.h>

struct padded { float x; int : 7; };

double add(struct padded p, double y, int n) { return p.x + y + n; }

int main(void) { printf("%g\n", add((struct padded){1.5}, 2.25, 3)); }
