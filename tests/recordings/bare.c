// Needs no libc, so its recording holds nobody else's code.
long kernel(long number, long a, long b, long c) {
    long result;
    __asm__ volatile("syscall" : "=a"(result) : "a"(number), "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
    return result;
}

void say(const char *text) { kernel(1, 1, (long)text, 5); }

int fib(int n) {
    if (n < 2) return n;
    return fib(n - 1) + fib(n - 2);
}

__attribute__((force_align_arg_pointer)) void _start(void) {
    int x = fib(2);
    say("done\n");
    kernel(231, x, 0, 0);
}
