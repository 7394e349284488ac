/* Waits for signals that come in the way that argv[1] names, while a second thread keeps making system calls. They are
   meant for `main`, but for the second thread if main has them "blocked" or they are queued to that "thread". A "child"
   is forked by a third thread, which its end is meant for. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROUNDS = 20, VALUE = 42 };

static const char *way;
static pthread_t worker, addressee;
/* A thread that changes its mask takes what is pending, so none may be starting another, or be starting itself. */
static pthread_barrier_t started;
static int asks[2], code;
static volatile int handled, strays, forged, sender;

static int is(const char *name) { return !strcmp(way, name); }

static void handler(int number, siginfo_t *info, void *context) {
    strays += !pthread_equal(pthread_self(), addressee);
    forged += info->si_code != code || (sender && info->si_pid != sender) || (code == SI_QUEUE && info->si_int != VALUE);
    handled++;
}

static void *work(void *unused) {
    pthread_barrier_wait(&started);
    while (handled < ROUNDS) write(2, "", 0);
    return unused;
}

static void *await_all(void *unused) {
    if (is("child")) addressee = pthread_self();
    pthread_barrier_wait(&started);
    for (int round = 0; round < ROUNDS; round++) {
        if (is("child") && !fork()) _exit(read(asks[0], &(char){0}, 1));
        if (is("alarm")) ualarm(1000, 0);
        else if (is("thread")) pthread_sigqueue(worker, SIGUSR1, (union sigval){VALUE});
        else write(asks[1], "?", 1);
        while (handled == round) usleep(5000);
    }
    return unused;
}

int main(int argc, char **argv) {
    way = argv[argc - 1];
    code = is("alarm") ? SI_KERNEL : is("child") ? CLD_EXITED : is("queue") || is("thread") ? SI_QUEUE : SI_USER;
    int number = is("alarm") ? SIGALRM : is("child") ? SIGCHLD : SIGUSR1;
    sigaction(number, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_NODEFER}, NULL);
    pipe(asks);
    if ((is("kill") || is("queue") || is("blocked")) && !(sender = fork())) {
        close(asks[1]);
        for (char ask; read(asks[0], &ask, 1) == 1;) {
            usleep(1000);
            is("queue") ? sigqueue(getppid(), number, (union sigval){VALUE}) : kill(getppid(), number);
        }
        return 0;
    }
    pthread_barrier_init(&started, NULL, is("child") ? 3 : 2);
    pthread_create(&worker, NULL, work, NULL);
    addressee = is("blocked") || is("thread") ? worker : pthread_self();
    if (is("blocked")) {
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, NULL);
    }
    if (is("child")) {
        pthread_t parent;
        pthread_create(&parent, NULL, await_all, NULL);
        pthread_barrier_wait(&started);
        pthread_join(parent, NULL);
    } else {
        await_all(NULL);
    }
    printf("%d handled, %d by a wrong thread, %d with a wrong sender\n", handled, strays, forged);
}
