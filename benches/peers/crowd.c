// Keeps many threads alive at once.
#include <pthread.h>
#include <stdlib.h>

static pthread_barrier_t all_started;

static int descend(int levels) { return levels == 0 ? 0 : 1 + descend(levels - 1); }

static void *work(void *unused) {
    descend(10);
    pthread_barrier_wait(&all_started);
    return unused;
}

int main(int argc, char **argv) {
    int count = atoi(argv[1]);
    pthread_t *threads = calloc(count, sizeof *threads);
    pthread_barrier_init(&all_started, NULL, count + 1);
    for (int i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, work, NULL) != 0)
            return 1;
    pthread_barrier_wait(&all_started);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}
