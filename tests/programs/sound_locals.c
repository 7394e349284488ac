/* Correct code that looks like the misuse of a local. */
#include <alloca.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

static volatile long sink;

/* Each is passed, returned and copied with only its first member set. */
#define HALF_SET(name, members) \
    struct name { members }; \
    __attribute__((noinline)) static struct name pass_##name(struct name it) { return it; } \
    static void copy_##name(void) { \
        struct name it, all[2], *through = &it; \
        it.first = 1; \
        all[0] = pass_##name(it); \
        all[1] = pass_##name(*through); \
        it = all[sink & 1]; \
        sink = it.first; \
    }
HALF_SET(longs, long first; long second;)
HALF_SET(ints, int first; int second; int third;)
HALF_SET(bytes, char first; char second; char third;)
HALF_SET(shorts, short first; short second; short third;)
HALF_SET(mixed, char first; double second;)
HALF_SET(floats, float first; float second; float third;)
HALF_SET(large, long first; long rest[5]; int last;)
HALF_SET(bits, unsigned first : 3; unsigned second : 9;)
HALF_SET(tagged, int first; union { long whole; double real; char *text; } as;)
HALF_SET(wide, long first; long double second;)

static void by_bytes(void *to, const void *from, size_t n) {
    char *target = to;
    for (const char *source = from; n--;) *target++ = *source++;
}

static int variadic(int n, ...) {
    va_list list, copy;
    va_start(list, n);
    va_copy(copy, list);
    int total = 0;
    while (n--) total += va_arg(copy, int);
    va_end(copy), va_end(list);
    return total;
}

static void backwards(int *end, int n) {
    while (n--) *--end = n;
}

static void arrays(size_t n) {
    int first[4], second[4], partial[8], copy[8];
    backwards(first + 4, 4), backwards(&second[4], 4);
    for (size_t i = 1; i <= n; i++) second[i - 1] += first[i + -1];
    for (long i = -4; i < 0; i++) first[i + 4] = (second + 4)[i];
    partial[0] = first[0];
    for (int i = 0; i < 8; i++) copy[i] = partial[i];
    by_bytes(partial, copy, sizeof copy);
    for (size_t length = 1; length < 40; length *= 3) {
        char grows[length], also[n], *spare = alloca(length + 30);
        memset(grows, 0, length), memset(also, 0, n);
        spare[length + 29] = grows[length - 1] = also[n - 1];
    }
    sink = partial[0];
}

static int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }
static int *dangling(void) { int gone = 0, *address = &gone; return address; }

static void libraries(void) {
    char head[4], tail[4], word[4], text[32];
    int ends[2], number, order[3] = {3, 1, 2};
    struct stat status;
    if (pipe(ends) || write(ends[1], "abcdefgh", 8) != 8 || fstat(ends[0], &status)) abort();
    sink = readv(ends[0], (struct iovec[]){{head, 4}, {tail, 4}}, 2) + head[3] + tail[3] + status.st_mode;
    sscanf("abc 12", "%s %d", word, &number);
    snprintf(text, sizeof text, "%.4s %.*s %s %d %p", head, 4, tail, word, number, (void *)dangling());
    qsort(order, 3, sizeof *order, compare);
    sink = strlen(text) + order[0];
}

static void *add_one(void *counter) { return ++*(int *)counter, NULL; }
static ucontext_t outer, inner;
static int *lent;
static void coroutine(void) { int own = *lent; lent = &own; swapcontext(&inner, &outer); }
static void leave(jmp_buf place) { longjmp(place, 1); }

static void other_stacks(void) {
    static char stack[1 << 16];
    int counter = 0, *address = &counter;
    pthread_t thread;
    pthread_create(&thread, NULL, add_one, address), pthread_join(thread, NULL);
    if (fork() == 0) _exit(*address);
    wait(NULL);
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&inner, coroutine, 0);
    lent = address;
    swapcontext(&outer, &inner);
    sink = *lent;
    jmp_buf place;
    if (!setjmp(place)) leave(place);
}

int main(void) {
    copy_longs(), copy_ints(), copy_bytes(), copy_shorts(), copy_mixed(), copy_floats();
    copy_large(), copy_bits(), copy_tagged(), copy_wide();
    sink = variadic(9, 1, 2, 3, 4, 5, 6, 7, 8, 9);
    arrays(4);
    libraries();
    other_stacks();
}
