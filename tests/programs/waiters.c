// Two threads wait in system calls, below a recursion each, and main raises signals, until the file "go" exists.
// It exits with 0 only if no call was broken off and no signal was lost.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

static int wake[2];
static volatile sig_atomic_t signals;

static void count(int number) { signals += number == SIGRTMIN; }

static long in_epoll(int depth) {
    if (depth) return in_epoll(depth - 1);
    struct epoll_event event = {.events = EPOLLIN};
    int poller = epoll_create1(0);
    epoll_ctl(poller, EPOLL_CTL_ADD, wake[0], &event);
    return epoll_wait(poller, &event, 1, -1) != 1;
}

static long in_read(int depth) {
    char byte;
    return depth ? in_read(depth - 1) : read(wake[0], &byte, 1) != 1;
}

static void *poller(void *unused) { return (void *)in_epoll(30); }
static void *reader(void *unused) { return (void *)in_read(40); }

int main(void) {
    pthread_t threads[2];
    void *failed[2];
    if (pipe(wake)) return 2;
    signal(SIGRTMIN, count);
    pthread_create(&threads[0], NULL, poller, NULL);
    pthread_create(&threads[1], NULL, reader, NULL);
    int sent = 0;
    while (access("go", F_OK)) sent += !raise(SIGRTMIN);
    if (write(wake[1], "ab", 2) != 2) return 2;
    for (int i = 0; i < 2; i++) pthread_join(threads[i], &failed[i]);
    printf("%p %p %d %d\n", failed[0], failed[1], sent, signals);
    return failed[0] || failed[1] || sent != signals;
}
