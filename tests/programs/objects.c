// Statics, heap blocks and pointers of each kind. `look` marks the moment that tests draw.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct node { int key; struct node *left, *right; };
struct span { int *begin, *end; };
struct packet { int length; char data[]; };

int first[4] = {1, 2, 3, 4}, second[4] = {5, 6, 7, 8};
struct node *root;
__thread long own = 7;

void look(void) {}
int *leak(void) { int gone = 4; int *volatile at = &gone; return at; }
int length(int *begin, int *end) { return end - begin; }
void reuse(int *stale) { int cells[16] = {0}; (void)cells; }

void insert(struct node **at, int key) {
    static int calls;
    calls++;
    if (*at != NULL) return insert(key < (*at)->key ? &(*at)->left : &(*at)->right, key);
    *at = calloc(1, sizeof **at);
    (*at)->key = key;
}

void *work(void *shared) {
    own++;
    printf("own %p\n", (void *)&own);
    look();
    return shared;
}

int main(void) {
    printf("first %p\n", (void *)first);
    insert(&root, 5);
    insert(&root, 2);
    insert(&root, 3);
    int after[4] = {0}, numbers[4] = {0}, before[4] = {0};
    struct span span = {numbers, numbers + 4};
    length(numbers, numbers + 4);
    length(first, first + 4);
    length(second, second + 4);
    reuse(leak());
    int *old = malloc(8);
    int *copy = old;
    free(old);
    int *young = malloc(8);
    young[1] = 9;
    int *grown = malloc(12);
    grown[1] = 6;
    struct packet *packet = malloc(sizeof *packet + 4);
    strcpy(packet->data, "hey");
    grown = realloc(grown, 32);
    malloc(24);
    printf("root %p\nyoung %p\n", (void *)root, (void *)young);
    look();
    pthread_t thread;
    pthread_create(&thread, NULL, work, &numbers[2]);
    pthread_join(thread, NULL);
    return after[0] + before[0] + (copy == span.end);
}
