// build: -g -O0
// A union's class is that of all its members together; an enum has a name only for listed values.
#include <stdio.h>
enum colour { BLACK = -1, RED = 3, GREEN = 7 };
union word { int i; float f; };
union reals { float pair[2]; float first; };
enum colour next(enum colour c) { return c == RED ? GREEN : BLACK; }
union word twice(union word w, int after) { return (union word){.f = w.f * after}; }
float second(union reals r, int after) { return r.pair[1] + after; }
int main(void) {
    printf("%d ", next(RED));
    printf("%d ", next((enum colour)5));
    printf("%g ", twice((union word){.f = 1}, 2).f);
    printf("%g\n", second((union reals){{1.5f, 2.5f}}, 3));
    return 0;
}
