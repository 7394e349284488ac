// Recursive descent; arguments: NESTING [THREAD_STACK_KIB]
// cflags: -pthread
#include <ctype.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *next;

static long expr(void);

static long fail(void) {
    char msg[512];
    snprintf(msg, sizeof msg, "syntax error at \"%.20s\"\n", next);
    fputs(msg, stderr);
    return 0;
}

static long number(void) {
    char tok[256];
    size_t length = 0;
    while (isdigit(*next) && length < sizeof tok - 1) tok[length++] = *next++;
    tok[length] = '\0';
    return length ? strtol(tok, NULL, 10) : fail();
}

static long factor(void) {
    if (*next != '(') return number();
    next++;
    long value = expr();
    if (*next != ')') return fail();
    next++;
    return value;
}

static long term(void) {
    long value = factor();
    while (*next == '*') next++, value *= factor();
    return value;
}

static long expr(void) {
    long value = term();
    while (*next == '+') next++, value += term();
    return value;
}

static void *run(void *text) {
    next = text;
    printf("%ld\n", expr());
    return NULL;
}

int main(int argc, char **argv) {
    size_t nesting = argc > 1 ? atol(argv[1]) : 2;
    char *text = calloc(2 * nesting + 4, 1);
    memset(text, '(', nesting);
    memcpy(text + nesting, "1+2", 3);
    memset(text + nesting + 3, ')', nesting);

    if (argc > 2) {
        pthread_t thread;
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        pthread_attr_setstacksize(&attributes, atol(argv[2]) * 1024);
        pthread_create(&thread, &attributes, run, text);
        pthread_join(thread, NULL);
    } else {
        run(text);
    }
    return 0;
}
