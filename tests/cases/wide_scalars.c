// build: -g -O0
// long double, __int128 and complex numbers travel on the stack, in register pairs and on the x87 stack.
#include <complex.h>
#include <stdio.h>
long double halve(int before, long double x, int after) { return x / 2; }
__int128 shift(int bits, __int128 n, int after) { return n * ((__int128)1 << bits); }
float complex small(float complex z, float after) { return z + after; }
double complex medium(double complex z, double after) { return z + after; }
long double complex large(long double complex z, int after) { return z + after; }
int main(void) {
    printf("%Lg ", halve(1, 5.0L, 2));
    printf("%ld ", (long)(shift(70, -3, 4) >> 64));
    printf("%g ", crealf(small(1 + 2 * I, 0.5f)));
    printf("%g ", creal(medium(3 + 4 * I, 0.25)));
    printf("%Lg\n", creall(large(5 + 6 * I, 7)));
    return 0;
}
