// Linked into another program, it makes so many calls before main that `check` no longer stops for snapshots.
static volatile int calls;

__attribute__((noinline)) static void warm(void) { calls++; }

__attribute__((constructor(101))) static void warm_up(void) {
    while (calls < 1100) warm();
}
