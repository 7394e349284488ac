/* Two named threads that start in one function. BUFFER sizes a frame of main's, and argv[1] is how deep main goes. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>

#ifndef BUFFER
#define BUFFER 256
#endif

static void fill(volatile char *bytes) { bytes[0] = 1; }

static void logmsg(void) {
    char line[BUFFER];
    fill(line);
}

static void descend(int levels) {
    char room[8000];
    fill(room);
    levels > 1 ? descend(levels - 1) : logmsg();
}

static void compact(void) {
    char block[200000];
    fill(block);
}

static void *work(void *name) {
    pthread_setname_np(pthread_self(), name);
    if (*(char *)name == 'c') compact();
    return NULL;
}

int main(int count, char **words) {
    char *names[] = {"reader-1", "compactor-of-th"};
    for (int i = 0; i < 2; i++) {
        pthread_t thread;
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        pthread_attr_setstacksize(&attributes, (i + 1) << 20);
        pthread_create(&thread, &attributes, work, names[i]);
        pthread_join(thread, NULL);
    }
    descend(count > 1 ? atoi(words[1]) : 1);
}
