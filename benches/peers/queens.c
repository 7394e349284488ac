// Small functions with many arguments, in deep recursion: n queens, then long walks down.
// uftrace records no call that is more than 1,024 deep.
#include <stdio.h>
#include <stdlib.h>

static long place(int size, int row, int column, unsigned columns, unsigned left, unsigned right, long found) {
    if (row == size)
        return found + 1;
    if (column == size)
        return found;
    unsigned bit = 1u << column;
    if (!((columns | left | right) & bit))
        found = place(size, row + 1, 0, columns | bit, (left | bit) << 1, (right | bit) >> 1, found);
    return place(size, row, column + 1, columns, left, right, found);
}

static long walk(int levels, long a, long b, long c, long d, long e, long f, long g) {
    return levels == 0 ? a : 1 + walk(levels - 1, b, c, d, e, f, g, (a + g) % 1009);
}

int main(int argc, char **argv) {
    long total = place(atoi(argv[1]), 0, 0, 0, 0, 0, 0);
    for (int turn = 0; turn < 1000; turn++)
        total += walk(1000, turn, 2, 3, 5, 7, 11, 13);
    printf("%ld\n", total);
}
