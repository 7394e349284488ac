// Writes to both streams, in several ways, between calls.
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

void mark(int n) {}

int main(void) {
    printf("buffered\n");
    mark(1);
    fprintf(stderr, "warning\n");
    mark(2);
    write(1, "no newline", 10);
    mark(3);
    writev(1, (struct iovec[]){{"two ", 4}, {"parts\n", 6}}, 2);
    mark(4);
    printf("\033[31m\"red\"\n");
    return 0;
}
