// Loops, recursion, a store into a caller, a signal handler and threads, for stepping.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>

static volatile int caught;

static void on_signal(int number) {
    int copy = number;
    caught = copy;
}

__attribute__((noinline)) int triangle(int n) {
    int sum = 0;
    for (int i = 1; i <= n; i++)
        sum += i;
    return sum;
}

__attribute__((noinline)) void fill(int *squares, int n) {
    if (n == 0) return;
    squares[n - 1] = n * n;
    fill(squares, n - 1);
}

static void *work(void *limit) {
    int total = triangle(*(int *)limit);
    return (void *)(long)total;
}

int main(void) {
    int squares[3] = {0};
    fill(squares, 3);
    int total = triangle(squares[1]);
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
    pthread_t one, two;
    pthread_create(&one, NULL, work, &squares[0]);
    pthread_create(&two, NULL, work, &squares[1]);
    pthread_join(one, NULL);
    pthread_join(two, NULL);
    printf("%d %d\n", total, caught);
    return 0;
}
