// A list and a search tree, a global that leads to each, and a pointer that outlives its block.
#include <stdio.h>
#include <stdlib.h>

struct item { int value; struct item *next; };
struct node { int key; struct node *left, *right; };

struct item *head;
int made;

void push(int value) {
    struct item *item = malloc(sizeof *item);
    item->value = value;
    item->next = head;
    head = item;
    made++;
}

struct node *insert(struct node *tree, int key) {
    if (tree == NULL) {
        tree = calloc(1, sizeof *tree);
        tree->key = key;
    } else if (key < tree->key) {
        tree->left = insert(tree->left, key);
    } else {
        tree->right = insert(tree->right, key);
    }
    return tree;
}

int main(void) {
    int keys[] = {50, 30, 70, 20, 40, 80};
    int *middle = &keys[2];
    struct node *root = NULL;
    for (int i = 0; i < 3; i++) push(keys[i]);
    for (int i = 0; i < 6; i++) root = insert(root, keys[i]);
    struct item *gone = head;
    head = head->next;
    free(gone);
    *middle = 71;
    printf("%d made\n", made);
    return 0;
}
