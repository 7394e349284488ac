// A typical assignment: a search tree of argv[1] words, built, walked and freed by recursion.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct node {
    char word[8];
    int count;
    struct node *left, *right;
};

int order(const char *a, const char *b) { return strcmp(a, b); }

struct node *insert(struct node *tree, const char *word) {
    if (!tree) {
        tree = calloc(1, sizeof *tree);
        strcpy(tree->word, word);
    }
    int side = order(word, tree->word);
    if (side < 0) tree->left = insert(tree->left, word);
    else if (side > 0) tree->right = insert(tree->right, word);
    else tree->count++;
    return tree;
}

int drain(struct node *tree) {
    if (!tree) return 0;
    int count = drain(tree->left) + tree->count + drain(tree->right);
    free(tree);
    return count;
}

int main(int argc, char **argv) {
    struct node *tree = NULL;
    for (int i = 0; i < atoi(argv[1]); i++) {
        char word[8];
        snprintf(word, sizeof word, "w%d", rand() % 100000);
        tree = insert(tree, word);
    }
    printf("%d\n", drain(tree));
    return 0;
}
