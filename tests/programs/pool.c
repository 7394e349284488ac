// Named threads that each go deep once, and then wait. The last writes its lowest address to the file "lowest".
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_barrier_t done;
static char *lowest;

static void burst(long kib) {
    char block[kib << 10];
    memset(block, 1, sizeof block);
    if (kib == 200) lowest = block;
}

static void *work(void *number) {
    char name[16];
    snprintf(name, sizeof name, "worker-%ld", (long)number);
    pthread_setname_np(pthread_self(), name);
    burst(50 * (long)number);
    pthread_barrier_wait(&done);
    pause();
    return NULL;
}

int main(int argc, char **argv) {
    pthread_attr_t size;
    pthread_t thread;
    pthread_attr_init(&size);
    pthread_attr_setstacksize(&size, 256 << 10);
    pthread_barrier_init(&done, NULL, 5);
    for (long number = 1; number <= 4; number++) pthread_create(&thread, &size, work, (void *)number);
    pthread_barrier_wait(&done);
    FILE *file = fopen("writing", "w");
    fprintf(file, "%p", lowest);
    fclose(file);
    rename("writing", "lowest");
    if (argc > 1) abort();
    pause();
}
