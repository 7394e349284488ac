// build: -g -O0
// rsp moves down and up again inside one activation, between its calls.
#include <alloca.h>
#include <stdio.h>
int fill(int *cells, int count) {
    for (int i = 0; i < count; i++) cells[i] = i;
    return cells[count - 1];
}
int grow(int rounds) {
    int sum = 0;
    for (int count = 100 * rounds; count > 0; count -= 100) {
        int cells[count];
        sum += fill(cells, count);
    }
    return sum + fill(alloca(4000 * rounds), 1000 * rounds);
}
int main(void) {
    printf("%d\n", grow(2));
    return 0;
}
