/* One thread waits in `read` while another loads a library. It reads a "pipe", a socket with a "timeout", or such a
   socket that is "inherited" over an exec. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_END = 100, WRITE_END };

static volatile int may_read;

static void *wait_for_text(void *unused) {
    char text[5];
    while (!may_read) {}
    long result = read(READ_END, text, sizeof text);
    printf("%ld %d\n", result, result < 0 ? errno : 0);
    return unused;
}

int main(int argc, char **argv) {
    const char *way = argv[argc - 1];
    if (strcmp(way, "again")) {
        int ends[2];
        if (!strcmp(way, "pipe"))
            pipe(ends);
        else if (!socketpair(AF_UNIX, SOCK_STREAM, 0, ends))
            setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){100, 0}, sizeof(struct timeval));
        dup2(ends[0], READ_END);
        dup2(ends[1], WRITE_END);
    }
    if (!strcmp(way, "inherited"))
        execl(argv[0], argv[0], "again", NULL);

    pthread_t reader;
    struct stat root;
    pthread_create(&reader, NULL, wait_for_text, NULL);
    for (int turn = 0; turn < 500; turn++)
        stat("/", &root);
    may_read = 1;
    usleep(50000);
    dlopen("libm.so.6", RTLD_NOW);
    write(WRITE_END, "hello", 5);
    return pthread_join(reader, NULL);
}
