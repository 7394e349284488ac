// build: -g -O0 -pthread
// pthread_cancel ends a thread that waits three frames down, by a signal that has no name.
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>
static sem_t ready;
void tidy(void *unused) { puts("tidy"); }
void idle(void) {
    sem_post(&ready);
    for (;;) pause();
}
void job(void) { idle(); }
void *worker(void *unused) {
    pthread_cleanup_push(tidy, NULL);
    job();
    pthread_cleanup_pop(0);
    return NULL;
}
int main(void) {
    pthread_t thread;
    void *result;
    sem_init(&ready, 0, 0);
    pthread_create(&thread, NULL, worker, NULL);
    sem_wait(&ready);
    pthread_cancel(thread);
    pthread_join(thread, &result);
    printf("%d\n", result == PTHREAD_CANCELED);
    return 0;
}
