/* `main` pauses again and again. A second thread keeps making system calls, and signals the process whenever the kernel
   says that main is in the call. A pause that is still asleep after its handler has run gets a second signal. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { ROUNDS = 100 };

static volatile int handled, woken;

static void handler(int number) { handled++; }

static int is_main_pausing(void) {
    char text[256] = "";
    int file = open("/proc/self/syscall", O_RDONLY);
    read(file, text, sizeof text - 1);
    close(file);
    return atoi(text) == SYS_pause;
}

static void *keep_waking(void *unused) {
    for (int sent = 0; woken < ROUNDS;) {
        if (handled == sent && is_main_pausing()) kill(getpid(), SIGUSR1), sent++;
    }
    return unused;
}

int main(void) {
    pthread_t waker;
    signal(SIGUSR1, handler);
    pthread_create(&waker, NULL, keep_waking, NULL);
    for (; woken < ROUNDS; woken++) pause();
    printf("%d slept through\n", handled - ROUNDS);
}
