// build: -g -O0 -pthread
// One thread calls exit while the main thread waits under live frames.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
void quit(int code) {
    puts("leaving");
    exit(code);
}
void *worker(void *unused) {
    quit(6);
    return NULL;
}
void supervise(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, worker, NULL);
    pthread_join(thread, NULL);
}
int main(void) { supervise(); }
