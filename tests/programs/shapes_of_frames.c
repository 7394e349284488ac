// Frames that come to the same instruction in different states, which a timeline must not take for each other.
#include <alloca.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct pair { int first; long second; };
static int *kept;

static int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }
static void set(int *to, int value) { *to = value; }
static void keep(void) { int local = 5; int *volatile at = &local; kept = at; }

static int sometimes(int n) {
    int early, late;
    struct pair pair;
    if (n & 1) early = n;
    if (n & 2) set(&late, n);
    if (n & 4) pair.second = n; else pair.first = n;
    return (n & 1 ? early : 0) + (n & 2 ? late : 0) + (n & 4 ? pair.second : pair.first);
}

static int sized(int n) {
    int sum = 0;
    for (int length = n; length < n + 2; length++) {
        int cells[length];
        cells[length - 1] = length;
        sum += cells[length - 1];
    }
    char *bytes = alloca(n);
    bytes[0] = 1;
    return sum + bytes[0];
}

static long many(long a, long b, long c, long d, long e, long f, long g, struct pair h) { return g++ + a + h.first; }
static double halves(double x, int n) { return n == 0 ? x : halves(x / 2, n - 1) + halves(x / 4, n - 1); }

int main(void) {
    int numbers[] = {3, 1, 2}, total = 0;
    char word[8];
    char *at = strcpy(word, "abc");
    for (int n = 0; n < 8; n++) total += sometimes(n);
    for (int n = 1; n < 4; n++) { int twice = 2 * n; total += sized(n) + twice; }
    for (int n = 0; n < 2; n++) total += many(n, 2, 3, 4, 5, 6, 7 + n, (struct pair){n, 9});
    qsort(numbers, 3, sizeof *numbers, compare);
    while (*at) *at++ -= 32;
    keep();
    int *stale = kept;
    printf("%d %s %g %d\n", total, word, halves(8, 2), stale != NULL);
}
