// build: -g -O0 -pthread
// Threads that run one after another get the same stack, and each still has a tree of its own.
#include <pthread.h>
#include <stdio.h>
long triple(long n) { return 3 * n; }
void *worker(void *n) { return (void *)triple((long)n); }
int main(void) {
    for (long n = 1; n <= 3; n++) {
        pthread_t thread;
        void *result;
        pthread_create(&thread, NULL, worker, (void *)n);
        pthread_join(thread, &result);
        printf("%ld\n", (long)result);
    }
    return 0;
}
