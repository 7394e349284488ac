#include <stdlib.h>

int *red(int n)   { int *p = malloc(sizeof *p); *p = n; return p; }
int *green(int n) { static int total; total += n; return &total; }
int *blue(int n)  { int copy = n; int *p = &copy; return p; }

int main(void) {
    int x = 1;
    int *a = &x, *b = red(2), *c = red(3), *d = green(4), *e = blue(5);
    int *f = c;
    *a += *green(*b);
    *b = *c;
    free(f);
    return 0;
}
