/* Attaches to itself from an untraced clone and reads its registers, as LeakSanitizer does; or is a debugger. */
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

static char stack[1 << 16] __attribute__((aligned(16)));
static struct user_regs_struct registers;

int twice(int n) { return 2 * n; }

int inspect(void *unused) {
    pid_t parent = getppid();
    if (ptrace(PTRACE_ATTACH, parent, 0, 0) || waitpid(parent, 0, __WALL) != parent) return 1;
    return ptrace(PTRACE_GETREGS, parent, 0, &registers) || ptrace(PTRACE_DETACH, parent, 0, 0) || unused;
}

int main(int argc, char **argv) {
    int status;
    if (argc > 1) return ptrace(PTRACE_TRACEME, 0, 0, 0) || !argv;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    waitpid(clone(inspect, stack + sizeof stack, CLONE_VM | CLONE_UNTRACED, 0), &status, __WALL);
    printf("%d %d %d\n", status, (unsigned long)&status - registers.rsp < 4096, twice(21));
}
