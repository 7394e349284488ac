// build: -g -O0
// Each scalar type fills only part of its register, and is printed in its own way.
#include <stdbool.h>
#include <stdio.h>
typedef const unsigned short port;
bool negate(bool flag) { return !flag; }
char upper(char letter, char end) { return letter - 32; }
short narrow(short s, port p, int i, unsigned u) { return s * 2; }
unsigned long wide(long long least, unsigned long most) { return most - 1; }
float mixed(float f, int n, double d) { return f * n + d; }
int *nothing(int *pointer) { return pointer; }
int main(void) {
    printf("%d ", negate(true));
    printf("%c ", upper('a', '\n'));
    printf("%d ", narrow(-7, 65535, -2147483647 - 1, 4294967295u));
    printf("%lu ", wide(-9223372036854775807 - 1, -1ul));
    printf("%g ", mixed(2.5f, 3, -0.125));
    printf("%d\n", !nothing(NULL));
    return 0;
}
