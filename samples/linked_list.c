// A list on the heap outlives the calls that build it
#include <stdio.h>
#include <stdlib.h>

struct node {
    int value;
    struct node *next;
};

int count = 0;

struct node *insert(struct node *list, int value) {
    if (list != NULL && list->value < value) {
        list->next = insert(list->next, value);
        return list;
    }
    struct node *n = malloc(sizeof *n);
    n->value = value;
    n->next = list;
    count++;
    return n;
}

int main(void) {
    struct node *list = NULL;
    list = insert(list, 20);
    list = insert(list, 10);
    list = insert(list, 30);
    while (list != NULL) {
        struct node *first = list;
        list = list->next;
        printf("%d\n", first->value);
        free(first);
    }
    return 0;
}
