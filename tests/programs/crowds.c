// Crowds of threads, processes or signals, as argv[1] says. Each makes a known number of calls of `unit`.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_barrier_t gate;
static volatile long handled;

long unit(long n) { return n + 1; }

long units(long count) {
    long n = 0;
    while (n < count) n = unit(n);
    return n;
}

void *worker(void *count) {
    pthread_barrier_wait(&gate);
    return (void *)units((long)count);
}

void on_signal(int number) { __atomic_add_fetch(&handled, 1, __ATOMIC_RELAXED); }

long dive(long left) { return left ? dive(left - 1) + 1 : unit(-1); }

int main(int argc, char **argv) {
    long crowd = atol(argv[2]), calls = atol(argv[3]);
    if (!strcmp(argv[1], "threads")) {
        pthread_t threads[crowd];
        pthread_barrier_init(&gate, NULL, crowd);
        for (long i = 0; i < crowd; i++) pthread_create(&threads[i], NULL, worker, (void *)calls);
        for (long i = 0; i < crowd; i++) pthread_join(threads[i], NULL);
    } else if (!strcmp(argv[1], "forks")) {
        for (long i = 0; i < crowd; i++)
            if (fork() == 0) _exit(units(calls) != calls);
        for (int status; wait(&status) > 0;) handled += status != 0;
    } else if (!strcmp(argv[1], "signals")) {
        // The timer starts again only after a little work, so that the program always gets on.
        long rounds = 0;
        signal(SIGALRM, on_signal);
        for (; handled < crowd; rounds++) {
            setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20 + rounds % 50}, NULL);
            if (units(calls) != calls) return 1;
        }
        setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
        printf("%ld ", rounds);
    } else if (!strcmp(argv[1], "frames")) {
        dive(crowd);
    } else {
        // Threads and children without end, to be killed at any point.
        printf("%d\n", getpid());
        fflush(stdout);
        for (pthread_barrier_init(&gate, NULL, 1);;) {
            pthread_t thread;
            pthread_create(&thread, NULL, worker, (void *)calls);
            if (fork() == 0) _exit(units(calls) != calls);
            pthread_join(thread, NULL);
            wait(NULL);
        }
    }
    printf("%ld\n", handled);
    return 0;
}
