// A thread that waits with statics, a list and strings in reach. With an argument, it aborts instead.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct node {
    int key;
    char *name;
    struct node *next;
};

static int requests = 1;
static __thread int mine;
static struct node *spare;
static int aborts;

static struct node *push(int key, const char *name, struct node *next) {
    struct node *node = malloc(sizeof *node);
    *node = (struct node){key, strdup(name), next};
    return node;
}

static void serve(struct node *list, int *on_main_stack, const char *secret) {
    if (aborts) abort();
    fclose(fopen("ready", "w"));
    pause();
}

static void *work(void *on_main_stack) {
    mine = 7;
    serve(push(1, "first", push(2, "second", NULL)), on_main_stack, getenv("SECRET"));
    return NULL;
}

int main(int argc, char **argv) {
    int local = 3;
    pthread_t thread;
    requests = 42, spare = push(9, "spare", NULL), aborts = argc > 1;
    pthread_create(&thread, NULL, work, &local);
    pthread_join(thread, NULL);
}
