/* Makes plain calls and forks through one `syscall` instruction, while a timer keeps interrupting it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static void *volatile interrupted_at[100000];
static volatile int interruptions;

static void handler(int number, siginfo_t *info, void *context) {
    if (interruptions < 100000)
        interrupted_at[interruptions++] = (void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
}

static int in_child(void) { return 7; }
static int in_parent(int status) { return WEXITSTATUS(status) == 7; }

int main(void) {
    sigset_t trap;
    sigemptyset(&trap);
    sigaddset(&trap, SIGTRAP);
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &trap, NULL, 8);
    sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_RESTART}, NULL);
    int children = 0, foreign = 0, status;
    for (int turn = 0; turn < 40; turn++) {
        for (int seen = interruptions; interruptions < seen + 5;) {
            int before = interruptions;
            setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 300}, NULL);
            while (interruptions == before)
                syscall(SYS_getppid);
        }
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20 + 5 * turn}, NULL);
        if (syscall(SYS_fork) == 0)
            _exit(in_child());
        wait(&status);
        children += in_parent(status);
    }
    Dl_info file;
    for (int i = 0; i < interruptions; i++)
        foreign += !dladdr(interrupted_at[i], &file);
    sigprocmask(SIG_BLOCK, NULL, &trap);
    printf("%d children, %d foreign pcs, SIGTRAP %s\n", children, foreign, sigismember(&trap, SIGTRAP) ? "still blocked" : "unblocked");
}
