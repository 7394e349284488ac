/* Linked into a program, makes so many system calls before `main` that the tracer stops at only some from then on. */
#include <sys/stat.h>

__attribute__((constructor)) static void make_many_calls(void) {
    struct stat root;
    for (int turn = 0; turn < 500; turn++)
        stat("/", &root);
}
