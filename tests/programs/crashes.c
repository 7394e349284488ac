// Ways to crash that are no overflow. The first argument chooses one.
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int *volatile nowhere;
static int *page;
static volatile int is_done;

static int descend(int levels) {
    volatile char room[1000] = {0};
    return levels ? descend(levels - 1) + room[0] : 0;
}

static void poke(int *place) { *place = 1; }
static void give_up(void) { abort(); }
static void leave(int signal) { _exit(70); }
static void allow(int signal) { mprotect(page, 4096, PROT_WRITE); }

// Meets a fault on purpose, as a garbage collector does, and goes on.
static void survive_a_fault(void) {
    page = mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    signal(SIGSEGV, allow);
    poke(page);
}

static int bare_thread(void *unused) {
    descend(2);
    is_done = 1;
    return 0;
}

static void clone_into_an_array(void) {
    static char memory[3][1 << 16] __attribute__((aligned(16)));
    clone(bare_thread, memory[2], CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD, 0);
    memory[0][5000] = 1;
    while (!is_done) usleep(1000);
}

static void careless(int signal) { poke(nowhere); }

static void crash_on_a_signal_stack(void) {
    static char stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = careless, .sa_flags = SA_ONSTACK}, 0);
    raise(SIGUSR1);
}

int main(int argc, char **argv) {
    descend(3);
    if (!strcmp(argv[1], "null")) poke(nowhere);
    if (!strcmp(argv[1], "handler-exits")) signal(SIGSEGV, leave), poke(nowhere);
    if (!strcmp(argv[1], "library-exits")) signal(SIGSEGV, _exit), poke(nowhere);
    if (!strcmp(argv[1], "survives-and-aborts")) survive_a_fault(), give_up();
    if (!strcmp(argv[1], "survives-and-fails")) survive_a_fault(), exit(3);
    if (!strcmp(argv[1], "survives-and-is-killed")) survive_a_fault(), raise(SIGKILL);
    if (!strcmp(argv[1], "in-handler")) crash_on_a_signal_stack();
    if (!strcmp(argv[1], "clone")) clone_into_an_array();
}
