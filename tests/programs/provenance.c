/* Tells `expect` where each of many pointers comes from. */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

enum { LIVE, ENDED };
#define ON_STACK (-1)

/* `pointer` was made from `start`, which is a local, or a block of `size` bytes. */
__attribute__((noinline)) void expect(void *pointer, void *start, long size, long state) {
    __asm__ volatile("" : : "r"(pointer), "r"(start), "r"(size), "r"(state) : "memory");
}

struct holder { long tag; int *pointer; };

static int *escape(int depth) {
    int local = depth, *pointer = &local;
    return depth ? escape(depth - 1) : pointer;
}

static void reuse(struct holder copy) {
    int mine[40] = {0};
    expect(copy.pointer, copy.pointer, ON_STACK, ENDED);
    expect(mine + 40, mine, ON_STACK, LIVE);
}

int main(void) {
    int first[4] = {0}, second[4] = {0}, *walker = first;
    while (walker != first + 4) *walker++ = 1;
    expect(walker, first, ON_STACK, LIVE);
    expect(second - 1, second, ON_STACK, LIVE);
    reuse((struct holder){1, escape(1)});

    char *old = malloc(24);
    free(old);
    char *new = malloc(20), *copy = old + 3;
    expect(copy, old, 24, ENDED);
    expect(new + 20, new, 20, LIVE);

    char *zeros = calloc(5, 7), *text = strdup("seven.."), *large = malloc(1 << 20);
    expect(zeros, zeros, 35, LIVE);
    expect(strchr(text, '.'), text, 8, LIVE);
    expect(large + (1 << 20), large, 1 << 20, LIVE);
    char *moved = realloc(zeros, 5000), *fresh = realloc(NULL, 9);
    expect(zeros, zeros, 35, ENDED);
    expect(moved, moved, 5000, LIVE);
    expect(fresh, fresh, 9, LIVE);
    char *shrunk = realloc(moved, 4990);
    expect(moved, shrunk, 4990, LIVE);

    void *page, *line = aligned_alloc(64, 128);
    if (posix_memalign(&page, 4096, 100)) return 1;
    expect(page, page, 100, LIVE);
    expect(line, line, 128, LIVE);
}
