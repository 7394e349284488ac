// Handlers return into a restorer without unwind rules, as in Go, musl and programs without libc.
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#define RESTORER_FLAG 0x04000000
#define QUOTED(text) #text
#define TEXT(macro) QUOTED(macro)

static _Alignas(16) char room[1 << 16];

void handler(int number) {}

void restorer(void);
__asm__(".text; .globl restorer; .type restorer, @function\n"
        "restorer: mov $15, %" TEXT(REGISTER) "; syscall; .size restorer, . - restorer");

void after(void) {}

void work(void) {
    int secret = 4711;
    raise(SIGUSR1);
    after();
    raise(SIGUSR1);
}

int main(void) {
    sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, 0);
    long action[] = {(long)handler, RESTORER_FLAG | ON_STACK, (long)restorer, 0};
    syscall(SYS_rt_sigaction, SIGUSR1, action, 0, 8);
    work();
}
