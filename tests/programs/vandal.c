// Overwrites the slot that its argument names, and prints the slot's address, old value and new value.
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void elsewhere(void) { _exit(0); }

void poke(void **slot, void *value) {
    printf("%p %p %p\n", (void *)slot, *slot, value);
    fflush(stdout);
    *slot = value; // the write
}

void victim(const char *what) {
    char buffer[24] = "";
    __asm__ volatile("mov $7, %%ebx" ::: "rbx");
    void **frame = __builtin_frame_address(0), **canary = frame, *secret;
    __asm__("mov %%fs:0x28, %0" : "=r"(secret));
    while (*canary != secret) canary--;
    if (!strcmp(what, "return_address")) poke(frame + 1, (void *)elsewhere);
    if (!strcmp(what, "rbp")) poke(frame, buffer);
    if (!strcmp(what, "rbx")) poke(frame - 1, buffer);
    if (!strcmp(what, "canary")) poke(canary, buffer);
}

void outer(const char *what) {
    victim(what);
    _exit(0);
}

int main(int argc, char **argv) { outer(argv[1]); }
