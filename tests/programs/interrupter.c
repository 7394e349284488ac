/* Linked into another program: interrupts it at random instructions with a signal that does nothing else. */
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>

enum { SIGNALS = 120, MAX_DELAY_NS = 2000000 };

static timer_t timer;
static long delay_ns = 30000;
static unsigned state = SEED + 1;
static __thread greg_t previous[REG_RIP + 1];
static int sent;

static void arm(void) {
    state = state * 1103515245 + 12345;
    struct itimerspec once = {.it_value.tv_nsec = delay_ns + (state >> 8) % delay_ns};
    if (sent++ < SIGNALS) timer_settime(timer, 0, &once, 0);
}

/* The delay settles where the program gets only a little further each time, however slow its tracer is. */
static void interrupted(int number, siginfo_t *info, void *context) {
    int saved = errno;
    greg_t *now = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (memcmp(previous, now, sizeof previous)) delay_ns -= delay_ns / 16;
    else if (delay_ns < MAX_DELAY_NS) delay_ns += delay_ns / 3;
    memcpy(previous, now, sizeof previous);
    arm();
    errno = saved;
}

__attribute__((constructor)) static void start(void) {
    struct sigaction action = {.sa_sigaction = interrupted, .sa_flags = SA_SIGINFO | SA_RESTART};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMAX - 3};
    sigfillset(&action.sa_mask);
    sigaction(event.sigev_signo, &action, 0);
    timer_create(CLOCK_MONOTONIC, &event, &timer);
    arm();
}
