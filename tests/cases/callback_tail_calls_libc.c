// build: -g -O2
// libc calls a comparison again and again from one site, and it leaves each time by a jump to strcmp.
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define KEEP __attribute__((noinline, noipa))
KEEP int compare(const void *a, const void *b) { return strcmp(a, b); }
char words[3][2] = {"b", "a", "c"};
KEEP long find(const char *word) {
    size_t count = 3;
    return (char (*)[2])lfind(word, words, &count, 2, compare) - words;
}
int main(void) {
    qsort(words, 2, 2, compare);
    printf("%s %ld\n", words[0], find("c"));
    return 0;
}
