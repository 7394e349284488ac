// stack_pages PAGES TASK: runs a task in a thread, or in main, on a stack whose pages are of one kind.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define IS(text, name) (!strcmp(text, name))

// From Linux 6.13. An older kernel has no such guards, and gets the older kind.
enum { GUARD_INSTALL = 102 };
enum { PAGE = 4096, SIZE = 256 << 10, HUGE = 2 << 20 };

// The tests leave the `library_` functions untraced.
void library_fill(void) {
    char room[100 << 10];
    memset(room, 1, sizeof room);
}
// It leaves nothing but zeros, not even a return address.
void library_clear(void) {
    char room[100 << 10];
    __asm__ volatile("mov %0, %%rdi; mov %1, %%ecx; xor %%eax, %%eax; rep stosb"
                     :
                     : "r"(room), "i"(sizeof room)
                     : "rdi", "rcx", "rax", "memory");
}
int library_endless(int n) { return library_endless(n + 1) + 1; }

int countdown(int n) { return n ? countdown(n - 1) + 1 : 0; }

void *perform(void *task) {
    if (IS(task, "fill")) library_fill();
    if (IS(task, "clear")) library_clear();
    if (IS(task, "endless")) library_endless(0);
    if (IS(task, "countdown")) countdown(1000);
    if (IS(task, "wait")) fclose(fopen("waiting", "w")), pause();
    return NULL;
}

char *map(size_t bytes, int flags) {
    return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
}

int main(int argc, char **argv) {
    char *pages = argv[1], *stack = map(SIZE, 0);
    size_t size = SIZE;
    if (IS(pages, "locked-main")) {
        mlockall(MCL_CURRENT | MCL_FUTURE);
        return perform(argv[2]) != NULL;
    }
    if (IS(pages, "guarded")) {
        // As in glibc 2.42 and later, the guard is part of the mapping, and of what the kernel is told is stack.
        stack = map(size += 2 * PAGE, MAP_STACK);
        if (madvise(stack, 2 * PAGE, GUARD_INSTALL)) mprotect(stack, 2 * PAGE, PROT_NONE);
    }
    if (IS(pages, "huge")) {
        // The top is in small pages, so that the thread itself is the first to touch a huge one.
        stack = map((size = HUGE + 4 * PAGE) + HUGE, 0);
        stack += -(uintptr_t)stack % HUGE;
        madvise(stack, size, MADV_HUGEPAGE);
    }
    if (IS(pages, "populated")) stack = map(size, MAP_POPULATE);
    if (IS(pages, "locked")) mlock(stack, size);
    if (IS(pages, "painted")) memset(stack, 0xa5, size);

    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, size);
    pthread_create(&thread, &attributes, perform, argv[2]);
    return pthread_join(thread, NULL);
}
