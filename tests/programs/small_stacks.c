// Three coroutines on neighbouring stacks of 1 KiB, with a hand-written switch. With -DSIZED it is a function.
void transfer(void **save, void *load);
__asm__(".text\n"
        "transfer: push %rbp; push %rbx; mov %rsp, (%rdi); mov %rsi, %rsp; pop %rbx; pop %rbp; ret\n"
#ifdef SIZED
        ".type transfer, @function; .size transfer, . - transfer\n"
#endif
);

enum { WORDS = 128 };
static void *stacks[3][WORDS] __attribute__((aligned(16))), *saved[4];
static int running = 3, total;

void add(int n) { total += n; }

// Each runs the one below it, and the last runs main.
void pass(void) {
    int old = running;
    running = (running + 3) % 4;
    transfer(&saved[old], saved[running]);
}

void worker(void) {
    for (;;) {
        add(running + 1);
        pass();
    }
}

int main(void) {
    for (int i = 0; i < 3; i++) {
        stacks[i][WORDS - 2] = (void *)worker;
        saved[i] = &stacks[i][WORDS - 4];
    }
    pass();
    pass();
    return total != 12;
}
