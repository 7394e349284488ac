/* Waits in the way that argv[1] names, while a child keeps sending a signal that is ignored.
   A wait whose time limit started again at each signal would never end. */
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define LIMIT_MS 200

static char block[1 << 20];

static void handler(int number) { (void)number; }

static long now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static long wait_in(const char *way, int socket) {
    struct timespec limit = {0, LIMIT_MS * 1000000};
    struct epoll_event event;
    sigset_t none;
    sigemptyset(&none);
    if (!strcmp(way, "epoll")) return epoll_wait(epoll_create1(0), &event, 1, LIMIT_MS);
    if (!strcmp(way, "handled")) return epoll_wait(epoll_create1(0), &event, 1, -1);
    if (!strcmp(way, "sigtimedwait")) return sigtimedwait(&none, 0, &limit);
    if (!strcmp(way, "write")) return write(socket, block, sizeof block);
    if (!strcmp(way, "semaphore")) {
        int set = semget(IPC_PRIVATE, 1, 0600);
        int result = semtimedop(set, &(struct sembuf){0, -1, 0}, 1, &limit);
        semctl(set, 0, IPC_RMID);
        return result;
    }
    struct timeval timeout = {!strcmp(way, "answered") * 100, LIMIT_MS * 1000};
    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    return recv(socket, block, 5, 0);
}

int main(int argc, char **argv) {
    const char *way = argv[argc - 1];
    int ends[2];
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    signal(SIGUSR1, strcmp(way, "handled") ? SIG_IGN : handler);
    long start = now_ms();
    pid_t parent = getpid(), child = fork();
    for (int turn = 0; !child; turn++) {
        usleep(10000);
        kill(parent, turn % 2 ? SIGUSR1 : SIGWINCH);
        if (turn > LIMIT_MS / 10) recv(ends[1], block, sizeof block, MSG_DONTWAIT);
        if (turn == LIMIT_MS / 10 && !strcmp(way, "answered")) write(ends[1], "hello", 5);
    }
    long result = wait_in(way, ends[0]);
    int error = result < 0 ? errno : 0;
    int early = error != EINTR && now_ms() - start < LIMIT_MS;
    kill(child, SIGKILL);
    printf("%ld %d%s\n", result, error, early ? " early" : "");
}
