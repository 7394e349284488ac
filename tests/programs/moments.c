// moments ROUNDS DEPTH [crash]: makes ROUNDS calls, and then calls `subject` under DEPTH + 1 frames of `descend`.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int crashes;

static int tick(int count) { return count + 1; }

static void look(int *untouched) {
    if (crashes) *(volatile int *)0 = 1;
}

// Leaves zeros where the locals of `subject` will be, so that storing 0 there changes no byte.
static void wipe(void) {
    volatile char bytes[512];
    for (int i = 0; i < 512; i++) bytes[i] = 0;
}

static void subject(const char *heap) {
    int scanned, unset, some[3];
    char copy[8];
    sscanf("0", "%d", &scanned);
    strcpy(copy, heap);
    some[1] = 0;
    look(&unset);
}

static void descend(int levels, const char *heap) {
    int twice = 2 * levels;
    if (levels > 0) {
        descend(levels - 1, heap);
    } else if (heap) {
        wipe();
        subject(heap);
    }
}

int main(int argc, char **argv) {
    int rounds = atoi(argv[1]), depth = atoi(argv[2]), count = 0, later;
    crashes = argc > 3;
    while (count < rounds)
        count = tick(count);
    // Nearly as deep as the deepest point, and earlier.
    descend(depth, NULL);
    descend(depth, strdup("ada"));
    later = count;
    return later != rounds;
}
