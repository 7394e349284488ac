// build: -g -O0 -pthread
// A second thread calls exec, which kills the main thread and takes over its id.
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
int reborn(int n) { return printf("again %d\n", n); }
void replace(char *path) { execl(path, path, "again", NULL); }
void *worker(void *path) {
    replace(path);
    return NULL;
}
int main(int argc, char **argv) {
    if (argc > 1) return reborn(argc);
    pthread_t thread;
    pthread_create(&thread, NULL, worker, argv[0]);
    pthread_join(thread, NULL);
    return 1;
}
