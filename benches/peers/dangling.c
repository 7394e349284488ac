// Many pointers stay in view during a long calculation. With an argument of 1, they dangle.
#include <stdlib.h>

struct node {
    long *value;
    struct node *next;
};

static int fib(int n) {
    return n < 2 ? n : fib(n - 1) + fib(n - 2);
}

int main(int argc, char **argv) {
    struct node *head = NULL;
    for (int count = 0; count < 300; count++) {
        struct node *node = malloc(sizeof *node);
        *node = (struct node){calloc(1, sizeof(long)), head};
        head = node;
    }
    for (struct node *node = head; node && atoi(argv[1]); node = node->next)
        free(node->value);
    return fib(20) == 0;
}
