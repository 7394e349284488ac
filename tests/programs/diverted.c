// A handler makes the interrupted code call `hook`, as Go's scheduler does, so a plain `ret` resumes it. Each
// load in `load_all` faults once, so that the thread is resumed at every place in a moved block.
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <ucontext.h>

static int *page;
static volatile int faults;

int load_all(int *rdi, int *rsi, int *rdx, int *rcx);
void hook(void);
__asm__(".text\n"
        ".globl load_all, hook\n"
        ".type load_all, @function\n"
        "load_all: xor %eax, %eax; add (%rdi), %eax; add (%rsi), %eax; add (%rdx), %eax; add (%rcx), %eax\n"
        "add 4096(%rcx), %eax; add 8192(%rcx), %eax; jmp 1f\n"
        "1: ret\n"
        ".size load_all, . - load_all\n"
        ".type hook, @function\n"
        "hook: ret\n"
        ".size hook, . - hook\n");

void divert(int number, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    mprotect(info->si_addr, 4096, PROT_READ | PROT_WRITE);
    *(int *)info->si_addr = ++faults;
    registers[REG_RSP] -= 8;
    *(greg_t *)registers[REG_RSP] = registers[REG_RIP];
    registers[REG_RIP] = (greg_t)hook;
}

int main(void) {
    page = mmap(0, 6 * 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = divert, .sa_flags = SA_SIGINFO}, 0);
    for (int round = 0; round < 2; round++)
        printf("%d\n", load_all(page, page + 1024, page + 2048, page + 3072));
}
