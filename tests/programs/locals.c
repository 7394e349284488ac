// Locals in each state of assignment, and pointers of each kind.
#include <stdio.h>

struct point { int x, y; };
int table[4];

void look(int *element, int *member, int *global, void (*function)(void)) {}

void stale(void) {
    volatile int zeros[64] = {0};
}

void states(void) {
    int same = 0, never, scanned, unscanned, half[4];
    struct point point = {1, 2};
    sscanf("7", "%d %d", &scanned, &unscanned);
    half[0] = half[1] = 5;
    look(&half[1], &point.y, &table[2], stale);
    never = 1;
}

int main(void) {
    stale();
    states();
}
