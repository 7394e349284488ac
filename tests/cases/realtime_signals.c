// build: -g -O0
// Queued real-time signals carry values and are delivered in order when the mask is lifted.
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
static volatile int digits;
int append(int digit) { return digits = 10 * digits + digit; }
void on_signal(int number, siginfo_t *info, void *context) { append(info->si_value.sival_int); }
void mask(int how) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGRTMAX);
    sigprocmask(how, &set, NULL);
}
int main(void) {
    sigaction(SIGRTMAX, &(struct sigaction){.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO}, NULL);
    mask(SIG_BLOCK);
    for (int i = 1; i <= 3; i++) sigqueue(getpid(), SIGRTMAX, (union sigval){.sival_int = i});
    mask(SIG_UNBLOCK);
    printf("%d\n", digits);
    return 0;
}
