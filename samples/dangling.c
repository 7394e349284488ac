// A pointer outlives the frame that it points into
#include <stdio.h>

void stash(int **out) {
    int secret = 42;
    *out = &secret;
}

void reuse(int **unused) {
    int other = 7;
}

int main(void) {
    int *p;
    stash(&p);
    int before = *p;
    reuse(&p);
    int after = *p;
    printf("%d, then %d\n", before, after);
    return 0;
}
