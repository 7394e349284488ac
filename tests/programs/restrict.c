/* Runs a command under the restriction that argv[1] names. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP_UNLESS(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ, value, 0, count)
#define ANSWER(action) BPF_STMT(BPF_RET, action)
#define FIRST_REQUEST_AFTER_4_18 0x420e

/* As in a strict container on Linux 4.18. */
static int refuse_calls(void) {
    struct sock_filter code[] = {
        LOAD(nr),
        SKIP_UNLESS(SYS_process_vm_readv, 1),
        ANSWER(SECCOMP_RET_ERRNO | EPERM),
        SKIP_UNLESS(SYS_ptrace, 3),
        LOAD(args[0]),
        BPF_JUMP(BPF_JMP | BPF_JGE, FIRST_REQUEST_AFTER_4_18, 0, 1),
        ANSWER(SECCOMP_RET_ERRNO | EIO),
        ANSWER(SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof code / sizeof code[0], code};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

static int change_signals(void) {
    sigset_t blocked;
    struct rlimit files;
    for (int n = 1; n < 32; n++)
        signal(n, n == SIGHUP || n == SIGINT || n == SIGPIPE || n == SIGCHLD ? SIG_IGN : SIG_DFL);
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR2);
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = 200;
    return sigprocmask(SIG_SETMASK, &blocked, 0) || setrlimit(RLIMIT_NOFILE, &files);
}

int main(int argc, char **argv) {
    if (argc < 3 || (!strcmp(argv[1], "calls") && refuse_calls())) return 99;
    if (!strcmp(argv[1], "signals") && change_signals()) return 99;
    /* Root becomes like any other user, who has no capabilities to drop. */
    for (int capability = 0; !strcmp(argv[1], "rights") && capability < 64; capability++)
        prctl(PR_CAPBSET_DROP, capability);
    execv(argv[2], argv + 2);
    return 99;
}
