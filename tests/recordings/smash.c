// Needs no libc either. It writes over its own saved rbp and return address, and dies of that.
void fill(char *to, int count) {
    for (int i = 0; i < count; i++) to[i] = 'A';
}

void greet(void) {
    char name[8];
    int zero = 0;
    fill(name, 24 + zero);
}

__attribute__((force_align_arg_pointer)) void _start(void) { greet(); }
