// build: -g -O0 -pthread
// The main thread exits and stays a zombie while another thread goes on making calls.
#include <pthread.h>
#include <stdio.h>
static pthread_t first;
int square(int n) { return n * n; }
void *survivor(void *unused) {
    pthread_join(first, NULL);
    printf("%d\n", square(square(3)));
    return NULL;
}
void leave(void) { pthread_exit(NULL); }
int main(void) {
    pthread_t thread;
    first = pthread_self();
    pthread_create(&thread, NULL, survivor, NULL);
    leave();
}
