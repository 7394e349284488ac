/* Makes 20,000 system calls of the kind that argv[1] names, and says whether most of them stopped it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define CALLS 20000

/* Some libraries keep such tables among their code. This one has the bytes of `syscall`. */
__asm__(".pushsection .text; .fill 80, 1, 6; .byte 0x0f, 0x05, 6; .popsection");

static int turn(const char *way, int null) {
    struct stat root;
    if (!strcmp(way, "copy"))
        return write(null, "x", 1) + read(null, &root, 1) == 1;
    if (!strcmp(way, "thread-read"))
        return read(null, &root, 1) == 0;
    if (!strcmp(way, "wait"))
        return waitpid(-1, NULL, WNOHANG) + accept(null, NULL, NULL) == -2;
    if (!strcmp(way, "context")) {
        ucontext_t here;
        return swapcontext(&here, &here) == 0;
    }
    return !strcmp(way, "number") ? syscall(SYS_getppid) > 0 : stat("/", &root) == 0;
}

static void *work(void *way) {
    int null = open("/dev/null", O_RDWR), done = 0;
    for (int i = 0; i < CALLS; i++) {
        done += turn(way, null);
        if (i == CALLS / 2 && !strcmp(way, "dlopen"))
            done -= !dlopen("libm.so.6", RTLD_NOW);
    }
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    printf("%d %s\n", done, usage.ru_nvcsw < CALLS / 4 ? "ran" : "stopped");
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t thread;
    if (strncmp(argv[1], "thread", 6))
        return work(argv[1]) != NULL;
    return pthread_create(&thread, NULL, work, argv[1]) || pthread_join(thread, NULL);
}
