/* Maps 200 stacks of 16, 20, 24 KiB and so on, and has another thread run on each while it waits. With an argument, a
   signal comes at about the time of each `mmap`. */
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/time.h>

enum { STACKS = 200, SMALLEST = 16 << 10, PAGE = 4096 };
static char *tops[STACKS];
static volatile int is_mapped;

void call_on(char *top, void (*function)(void));
__asm__(".text; .type call_on, @function; call_on: push %rbp; mov %rsp, %rbp; mov %rdi, %rsp; call *%rsi; leave; ret;"
        ".size call_on, . - call_on");

static void task(void) {}
static void handler(int number) { (void)number; }

static void *work(void *unused) {
    while (!is_mapped) {}
    for (int i = 0; i < STACKS; i++)
        call_on(tops[i], task);
    return unused;
}

int main(int argc, char **argv) {
    pthread_t worker;
    struct stat root;
    pthread_create(&worker, NULL, work, NULL);
    for (int turn = 0; turn < 500; turn++)
        stat("/", &root);
    signal(SIGALRM, handler);
    for (int i = 0; i < STACKS; i++) {
        size_t bytes = SMALLEST + i * PAGE;
        int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;
        if (argc > 1)
            setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 1 + i}}, NULL);
        tops[i] = (char *)mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, -1, 0) + bytes;
    }
    is_mapped = 1;
    return pthread_join(worker, NULL);
}
