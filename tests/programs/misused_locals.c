/* Each line with a mark makes one mistake, and none harms the run. A mark gives the kind and the variable. */
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct point { int x, y; };
struct student { char name[12]; int marks[3]; double mean; };
static volatile long sink;
static int *kept;

static void scalars(int n) {
    int total, largest;
    double mean;
    char *cursor, grade;
    for (int i = 0; i < n; i++) total += i; /* unset_local total */
    if (n > largest) sink++; /* unset_local largest */
    sink = mean > 2; /* unset_local mean */
    sink = cursor != NULL; /* unset_local cursor */
    sink = grade; /* unset_local grade */
}

static int sum(const int *values, int n) {
    int total = 0;
    for (int i = 0; i < n; i++) total += values[i]; /* unset_local partial */
    return total;
}

static void parts(int n) {
    int counts[4], partial[4];
    struct point corner;
    corner.x = partial[0] = partial[1] = 1;
    counts[n]++; /* unset_local counts */
    sink = corner.x * corner.y; /* unset_local corner */
    sink = sum(partial, 3);
}

static void strings(void) {
    char line[4096], pair[4096], out[64];
    pair[0] = 'o', pair[1] = 'k';
    sink = strlen(line); /* unset_local line */
    snprintf(out, sizeof out, "%d %s", 1, pair); /* unset_local pair */
}

static void keep(int depth) {
    int slot = depth;
    kept = &slot;
    if (depth) keep(depth - 1);
    if (depth == 1) sink = *kept; /* dangling_pointer slot */
}

static char *greeting(void) {
    char text[16];
    return strcat(strcpy(text, ""), getenv("PATH") ? "12" : "34");
}

static void later_tenant(int *stale) {
    int mine[16] = {0};
    sink = *stale + mine[0]; /* dangling_pointer slot */
}

static void dead_frames(void) {
    keep(1);
    later_tenant(kept);
    sink = atoi(greeting()); /* dangling_pointer text */
}

static void fill(short *to, int n) {
    while (n--) *to++ = 1; /* overrun row */
}

/* Whichever way the compiler orders a frame, a guard follows each array. */
#define GUARDED(declaration) char above[64] = {0}; declaration; char below[64] = {0}; sink = above[0] + below[0]

static void indexed(int n) {
    GUARDED(int squares[4] = {0});
    sink = squares[n]; /* overrun squares */
    for (int i = 0; i <= n; i++) squares[i] = i * i; /* overrun squares */
    squares[n - 5] = 0; /* overrun squares */
}

static void nested(int n) {
    GUARDED(struct student class[2]; int grid[4][5]; short row[8]);
    class[n - 2].marks[1] = 0; /* overrun class */
    grid[n][1] = 0; /* overrun grid */
    fill(row, 9);
}

static void by_libraries(const char *text) {
    GUARDED(char copy[8]; char label[6]; char word[4]; short small; int after);
    strcpy(copy, text); /* overrun copy */
    sprintf(label, "%d", 123456); /* overrun label */
    sscanf("abcd 5", "%s %d", word, &after); /* overrun word */
    sscanf("5", "%d", (int *)&small); /* overrun small */
}

static void variable_length(int n) {
    char guard[n * 16];
    int cells[n];
    memset(guard, 0, sizeof guard);
    for (int i = 0; i <= n; i++) cells[i] = 0; /* overrun cells */
}

static void copy_address(int **to, size_t bytes) {
    int local = 1, *address = &local;
    memcpy(to, &address, bytes);
}

static void copied_by_a_library(void) {
    int *copy;
    copy_address(&copy, sizeof copy);
    sink = *copy; /* dangling_pointer - */
}

static jmp_buf place;

static int remember(void) {
    if (setjmp(place)) exit(0);
    return 0;
}

int main(void) {
    scalars(3);
    parts(2);
    strings();
    dead_frames();
    copied_by_a_library();
    indexed(4);
    nested(4);
    by_libraries("too long");
    variable_length(4);
    remember();
    longjmp(place, 1); /* longjmp_to_dead_frame - */
}
