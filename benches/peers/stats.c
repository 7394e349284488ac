// Mostly makes system calls.
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static long size_of(const char *path) {
    struct stat file;
    return stat(path, &file) == 0 ? file.st_size : 0;
}

int main(int argc, char **argv) {
    long total = 0;
    for (int turn = atoi(argv[1]); turn > 0; turn--)
        total += size_of(argv[0]);
    printf("%ld\n", total);
}
