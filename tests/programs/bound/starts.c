/* Each way to start a stack, or to have a library call a function later. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <ucontext.h>

#define KEPT __attribute__((noinline))
#define FRAME(bytes) volatile char room[bytes]; room[one] = 0
volatile int one = 1;

static void *direct(void *unused) { FRAME(1000); return unused; }
static void *wrapped(void *unused) { FRAME(2000); return unused; }
static void *listed(void *unused) { FRAME(3000); return unused; }
static void *listed_too(void *unused) { FRAME(3500); return unused; }
static void on_term(int signal) { FRAME(4000); }
static void on_alarm(int signal, siginfo_t *info, void *context) { FRAME(5000); }
static void farewell(void) { FRAME(6000); }
static void task(void) { FRAME(7000); }
__attribute__((constructor)) static void prepare(void) { FRAME(8000); }

static void *(*const workers[])(void *) = {listed, listed_too};
static pthread_t thread;
static ucontext_t context;

KEPT static void spawn(void *(*entry)(void *)) { pthread_create(&thread, NULL, entry, NULL); pthread_join(thread, NULL); }
KEPT static void quit(void) { FRAME(500); exit(0); }

int main(int count, char **words) {
    struct sigaction action = {.sa_sigaction = on_alarm, .sa_flags = SA_SIGINFO};
    sigemptyset(&action.sa_mask);
    sigaction(SIGALRM, &action, NULL);
    signal(SIGTERM, on_term);
    signal(SIGPIPE, SIG_IGN);
    atexit(farewell);
    if (count > 5) makecontext(&context, task, 0);
    pthread_create(&thread, NULL, direct, NULL);
    pthread_join(thread, NULL);
    spawn(wrapped);
    spawn(workers[count & 1]);
    raise(SIGTERM);
    quit();
}
