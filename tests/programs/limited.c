/* Limits itself in the way that argv[1] names, and then uses most of what it has left. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_barrier_t all_started;

int can_map(size_t mib) {
    return mmap(0, mib << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

void *worker(void *unused) {
    pthread_barrier_wait(&all_started);
    return unused;
}

static void run_threads(void) {
    pthread_t threads[4];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 64 << 10);
    pthread_barrier_init(&all_started, 0, 4);
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], &small, worker, 0);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
}

int main(int argc, char **argv) {
    const char *way = argv[argc - 1];
    struct rlimit limit = {64 << 20, 64 << 20};
    if (!strcmp(way, "setrlimit") || !strcmp(way, "exec")) setrlimit(RLIMIT_AS, &limit);
    if (!strcmp(way, "data")) setrlimit(RLIMIT_DATA, &limit);
    if (!strcmp(way, "exec")) execl(argv[0], argv[0], "nothing", NULL);
    if (!strcmp(way, "mlockall")) {
        setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){5 << 20, 5 << 20});
        /* Root has no such limit. */
        if (getuid() == 0 && setuid(65534)) return 1;
        printf("%d\n", mlockall(MCL_CURRENT));
    }
    if (!strcmp(way, "prlimit")) {
        int ends[2];
        pipe(ends);
        pid_t child = fork();
        if (child) return prlimit(child, RLIMIT_AS, &limit, 0), write(ends[1], "", 1), wait(0) != child;
        read(ends[0], &(char){0}, 1);
    }
    run_threads();
    int first = can_map(57);
    printf("%d %d\n", first, can_map(8));
}
