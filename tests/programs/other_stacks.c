// Runs a task on another stack of 64 KiB, as in `other_stacks signal 20`. The task is so many frames of 1,024 bytes,
// or a call of libc that needs over 8 KiB. It prints the top of the stack and the lowest frame's rsp.
#define _GNU_SOURCE
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { SIZE = 64 << 10 };
static struct { char below[SIZE]; void *callers[8]; char stack[SIZE]; } area;
static int levels, uses_library;
static void *lowest;

static void descend(int level) {
    volatile char scratch[992];
    scratch[0] = 1;
    if (level < levels) descend(level + 1);
    else __asm__ volatile("mov %%rsp, %0" : "=r"(lowest));
    // In any version of glibc each folder takes a large frame, and the last makes system calls.
    static glob_t found;
    if (level == levels && uses_library) glob("/nowhere*/*/*/*/*/*/*/*", 0, NULL, &found);
}

static void *caller(void) { return __builtin_return_address(0); }
static void task(void) { descend(1); }
static void handler(int number) {
    descend(1);
    // Return addresses in a variable just past the end of the stack are no frames.
    for (int i = 0; i < 8; i++) area.callers[i] = caller();
}

void call_on(char *top, void (*function)(void));
__asm__(".text; .type call_on, @function; call_on: push %rbp; mov %rsp, %rbp; mov %rdi, %rsp; call *%rsi; leave; ret;"
        ".size call_on, . - call_on");

static void run_handler(char *stack) {
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = SIZE}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
}

static void run_coroutine(char *stack) {
    static ucontext_t caller, callee;
    getcontext(&callee);
    callee.uc_stack = (stack_t){.ss_sp = stack, .ss_size = SIZE};
    callee.uc_link = &caller;
    makecontext(&callee, task, 0);
    swapcontext(&caller, &callee);
}

int main(int argc, char **argv) {
    char local[SIZE], *stack = strstr(argv[1], "local") ? local : area.stack;
    levels = atoi(argv[2]);
    uses_library = argc > 3;
    if (strstr(argv[1], "mapped")) {
        stack = (char *)mmap(NULL, SIZE + 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + 4096;
        mprotect(stack - 4096, 4096, PROT_NONE);
    }
    printf("%p\n", stack + SIZE);
    fflush(stdout);
    if (strstr(argv[1], "signal")) run_handler(stack);
    else if (strstr(argv[1], "coroutine")) run_coroutine(stack);
    else call_on(stack + SIZE, task);
    printf("%p\n", lowest);
    return 0;
}
