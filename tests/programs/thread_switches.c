/* Starts 500 threads, "together" or in turn, and says how often that has stopped it for each. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#define THREADS 500

static pthread_barrier_t all_started;

static void *work(void *unused) {
    pthread_barrier_wait(&all_started);
    return unused;
}

int main(int argc, char **argv) {
    int together = !strcmp(argv[argc - 1], "together");
    pthread_t threads[THREADS];
    struct rusage before, after;
    pthread_barrier_init(&all_started, NULL, together ? THREADS + 1 : 1);
    getrusage(RUSAGE_THREAD, &before);
    for (int i = 0; i < THREADS; i++) {
        pthread_create(&threads[i], NULL, work, NULL);
        if (!together)
            pthread_join(threads[i], NULL);
    }
    getrusage(RUSAGE_THREAD, &after);
    pthread_barrier_wait(&all_started);
    for (int i = 0; together && i < THREADS; i++)
        pthread_join(threads[i], NULL);
    printf("%ld\n", (after.ru_nvcsw - before.ru_nvcsw) / THREADS);
}
