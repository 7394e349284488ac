/* One thread reads 64 MiB of the device argv[1]. Meanwhile another calls "dlopen", or sends it an ignored "signal". */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define UNREAD 0x0123456789abcdef
enum { WORDS = 8 << 20, WORDS_IN_PAGE = 512 };

static volatile long words[WORDS], may_read;

static void *fill(void *device) {
    int file = open(device, O_RDONLY), left = 0;
    while (!may_read) {}
    long bytes = read(file, (void *)words, sizeof words);
    for (int i = 0; i < WORDS; i += WORDS_IN_PAGE)
        left += words[i] == UNREAD;
    printf("%ld bytes, %d pages left\n", bytes, left);
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t reader;
    struct stat root;
    for (int i = 0; i < WORDS; i += WORDS_IN_PAGE)
        words[i] = UNREAD;
    pthread_create(&reader, NULL, fill, argv[1]);
    for (int turn = 0; turn < 500; turn++)
        stat("/", &root);
    may_read = 1;
    while (words[0] == UNREAD) {}
    if (!strcmp(argv[2], "dlopen"))
        dlopen("libm.so.6", RTLD_NOW);
    else
        pthread_kill(reader, SIGWINCH);
    return pthread_join(reader, NULL);
}
