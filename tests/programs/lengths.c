/* Receives into a roomy buffer while a child sends three bytes at a time, each time after an ignored signal. The
   "terminal" is set to wait for six bytes. A "datagram" comes by itself, though the call says to wait for all; there
   another thread takes the signals. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <termios.h>
#include <unistd.h>

enum { ROUNDS = 20 };

static void *idle(void *unused) {
    pause();
    return unused;
}

int main(int argc, char **argv) {
    int is_terminal = !strcmp(argv[argc - 1], "terminal"), length = is_terminal ? 6 : 3, ends[2], asks[2], others = 0;
    char buffer[100];
    if (is_terminal) {
        struct termios settings;
        unlockpt(ends[1] = posix_openpt(O_RDWR | O_NOCTTY));
        tcgetattr(ends[0] = open(ptsname(ends[1]), O_RDWR | O_NOCTTY), &settings);
        cfmakeraw(&settings);
        settings.c_cc[VMIN] = length;
        tcsetattr(ends[0], TCSANOW, &settings);
    } else {
        sigset_t all;
        sigfillset(&all);
        pthread_create(&(pthread_t){0}, NULL, idle, NULL);
        pthread_sigmask(SIG_BLOCK, &all, NULL);
        socketpair(AF_UNIX, SOCK_DGRAM, 0, ends);
    }
    pipe(asks);
    if (!fork()) {
        close(asks[1]);
        while (read(asks[0], buffer, 1) == 1) {
            for (int sent = 0; sent < length; sent += 3) {
                usleep(1000);
                kill(getppid(), SIGWINCH);
                usleep(1000);
                write(ends[1], "abc", 3);
            }
        }
        return 0;
    }
    for (int round = 0; round < ROUNDS; round++) {
        write(asks[1], "?", 1);
        long got = is_terminal ? read(ends[0], buffer, sizeof buffer) : recv(ends[0], buffer, sizeof buffer, MSG_WAITALL);
        others += got != length;
    }
    printf("%d not of %d bytes\n", others, length);
}
