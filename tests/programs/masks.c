/* Blocks and unblocks SIGTRAP in every way, while a timer keeps interrupting it. It has a handler for SIGTRAP too. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>

#define MAX_INTERRUPTIONS 100000

static void *volatile interrupted_at[MAX_INTERRUPTIONS];
static volatile int interruptions, traps;

static void on_alarm(int number, siginfo_t *info, void *context) {
    if (interruptions < MAX_INTERRUPTIONS)
        interrupted_at[interruptions++] = (void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
}

static void on_trap(int number) { traps++; }

int main(void) {
    sigset_t none, trap, was;
    sigemptyset(&none);
    sigemptyset(&trap);
    sigaddset(&trap, SIGTRAP);
    signal(SIGTRAP, on_trap);
    sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = on_alarm, .sa_flags = SA_SIGINFO}, NULL);
    int is_blocked = 0, wrong = 0, foreign = 0, armed_at = -1;
    for (unsigned turn = 0, random = 1; turn < 10000; turn++) {
        if (armed_at != interruptions) {
            armed_at = interruptions;
            setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20 + turn % 200}, NULL);
        }
        random = random * 1103515245 + 12345;
        int how = (random >> 16) % 4, names_trap = random >> 20 & 1;
        if (sigprocmask(how, names_trap ? &trap : &none, &was) != 0) {
            wrong += how <= SIG_SETMASK;
            continue;
        }
        wrong += sigismember(&was, SIGTRAP) != is_blocked;
        is_blocked = how == SIG_SETMASK ? names_trap : names_trap ? how == SIG_BLOCK : is_blocked;
    }
    sigprocmask(SIG_SETMASK, &none, NULL);
    /* The kernel refuses the first, and makes the second's change before it fails. */
    wrong += sigprocmask(SIG_BLOCK + 256, &trap, NULL) == 0;
    wrong += sigprocmask(SIG_UNBLOCK, &trap, (sigset_t *)8) == 0;
    raise(SIGTRAP);
    Dl_info file;
    for (int i = 0; i < interruptions; i++)
        foreign += !dladdr(interrupted_at[i], &file);
    printf("%d wrong masks, %d foreign pcs, %d trap\n", wrong, foreign, traps);
}
