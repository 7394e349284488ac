// Dies in the way that its argument names. The mark on a line is that name, and the kind of crash there.
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct node { int key; struct node *next; };

int zero;

int second_key(struct node *list) { return list->next->key; } // null null_pointer
int mean(int sum) { return sum / zero; } // divide division_by_zero
void capitalise(char *text) { text[0] = 'H'; } // literal read_only
void ask(int age) { sscanf("7", "%d", age); } // ampersand null_pointer
int peek(long *wild) { return *wild; } // wild bad_address
void call(void (*function)(void)) { function(); } // callback no_code
void insist(int count) { assert(count > 0); } // assert assertion
void release(int *block) { free(block); } // twice heap
void count_to(int end) { int i = 9; for (int i = 0; i < end;) ; } // loop stopped
int down(int n) { return down(n + 1) + 1; } // recursion stack_overflow

int main(int argc, char **argv)
{
    struct node last = {4, NULL};
    int *block = malloc(sizeof *block);
    free(block);
    if (!strcmp(argv[1], "null")) second_key(&last);
    if (!strcmp(argv[1], "divide")) mean(9);
    if (!strcmp(argv[1], "literal")) capitalise("hello");
    if (!strcmp(argv[1], "ampersand")) ask(0);
    if (!strcmp(argv[1], "wild")) peek((long *)0xabababababababab);
    if (!strcmp(argv[1], "callback")) call(NULL);
    if (!strcmp(argv[1], "assert")) insist(0);
    if (!strcmp(argv[1], "twice")) release(block);
    if (!strcmp(argv[1], "loop")) count_to(3);
    if (!strcmp(argv[1], "recursion")) down(0);
    return 0;
}
