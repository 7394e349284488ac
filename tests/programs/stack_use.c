// stack_use SCENARIO [THREAD_STACK_KIB]: uses or overflows the stack in one way, in main or in a thread.
// A scenario that ends well prints the lowest address that it used.
#define _GNU_SOURCE
#include <alloca.h>
#include <pthread.h>
#include <regex.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>

#define KEEP __attribute__((noinline))
#define NOTE_RSP() __asm__ volatile("mov %%rsp, %0" : "=m"(lowest))
#define USE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

static volatile uintptr_t lowest;
static volatile int sink, forever = 1;
static char alternate[1 << 16];

KEEP void dynamic(size_t bytes) {
    char *block = alloca(bytes);
    block[0] = 0;
    USE(block);
    NOTE_RSP();
}
KEEP void variable_length(size_t count) {
    long numbers[count];
    numbers[0] = 0;
    USE(numbers);
    NOTE_RSP();
}
KEEP void leaf(void) {
    volatile char scratch[64];
    scratch[0] = 1;
    lowest = (uintptr_t)scratch;
}
KEEP void on_signal(int number) {
    dynamic(20000 + number);
    sink++;
}
KEEP void huge(void) {
    char image[16 << 20];
    image[0] = 1;
    USE(image);
}
KEEP int endless(int n) {
    if (forever) sink = endless(n + 1);
    return n;
}
KEEP int countdown(int n) {
    if (n) sink = countdown(n - 1);
    return n;
}

static unsigned dice = 1;
KEEP void value(void);
KEEP void array(void) { value(), sink++; }
KEEP void member(void) { value(), sink++; }
KEEP void object(void) { member(), sink++; }
KEEP void value(void) {
    dice = dice * 1103515245 + 12345;
    if (forever) (dice >> 16) % 4 ? array() : object();
    sink++;
}

KEEP int compare(const void *a, const void *b) {
    int pair[2] = {0};
    if (forever) qsort(pair, 2, sizeof *pair, compare);
    return a < b;
}
KEEP void nested_regex(size_t nesting) {
    regex_t compiled;
    regcomp(&compiled, memset(calloc(nesting + 1, 1), '(', nesting), REG_EXTENDED);
    sink++;
}

// Its frame ends in the mapping below the guard page, and it writes nothing in between.
KEEP void jump_guard(void) {
    char wide[80000];
    wide[0] = 1;
    USE(wide);
}

KEEP void on_fault(int number) { abort(); }
KEEP void handle_faults(void) {
    sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault, .sa_flags = SA_ONSTACK}, NULL);
}
KEEP void poke(volatile char *address) { *address = 1; }
KEEP char *stack_end(void) {
    pthread_attr_t attributes;
    void *end;
    size_t size;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &end, &size);
    return end;
}
KEEP char *guarded(size_t below, size_t above) {
    char *area = mmap(NULL, below + 4096 + above, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(area + below, 4096, PROT_NONE);
    return area + below + 4096;
}
KEEP void coroutine(void) { sink = endless(0); }
KEEP void library_coroutine(void) { nested_regex(100000); }
KEEP void aborting_coroutine(void) { abort(); }
KEEP void switch_stacks(void (*body)(void)) {
    static ucontext_t here, there;
    getcontext(&there);
    there.uc_stack = (stack_t){.ss_sp = guarded(0, 32768), .ss_size = 32768};
    there.uc_link = &here;
    makecontext(&there, body, 0);
    swapcontext(&here, &there);
}

KEEP void *play(void *scenario) {
#define IF(name) if (!strcmp(scenario, name))
    IF("alloca") dynamic(40000 + sink);
    IF("vla") variable_length(5000 + sink);
    IF("red-zone") leaf();
    IF("signal") signal(SIGUSR1, on_signal), raise(SIGUSR1);
    IF("library") nested_regex(100);
    IF("countdown") countdown(100);
    IF("raised-limit") setrlimit(RLIMIT_STACK, &(struct rlimit){32 << 20, 32 << 20}), huge();
    IF("huge") huge();
    IF("huge-alloca") dynamic((64 << 20) + sink);
    IF("endless") endless(0);
    IF("handled") handle_faults(), endless(0);
    IF("irregular") value();
    IF("callback") compare(NULL, NULL);
    IF("regex") nested_regex(100000);
    IF("jump-guard") jump_guard();
    IF("coroutine") switch_stacks(coroutine);
    IF("coroutine-ends") forever = 0, switch_stacks(coroutine);
    IF("coroutine-library") switch_stacks(library_coroutine);
    IF("coroutine-aborts") switch_stacks(aborting_coroutine);
    IF("null") poke(NULL);
    IF("handled-null") handle_faults(), poke(NULL);
    IF("wild") poke(stack_end() - 8);
    IF("abort") abort();
    return NULL;
}

int main(int argc, char **argv) {
    if (argc > 2) {
        pthread_t thread;
        pthread_attr_t attributes;
        size_t size = atol(argv[2]) * 1024;
        pthread_attr_init(&attributes);
        pthread_attr_setstacksize(&attributes, size);
        if (!strcmp(argv[1], "jump-guard")) pthread_attr_setstack(&attributes, guarded(size, size), size);
        // The second thread gets the first one's stack.
        for (int round = 0; round < 2; round++) {
            pthread_create(&thread, &attributes, play, round ? "" : argv[1]);
            pthread_join(thread, NULL);
        }
    } else {
        play(argv[1]);
    }
    printf("%#lx\n", (unsigned long)lowest);
    return 0;
}
