// Breaks the law that its argument names, in a way that no compiler would. Build it at -O0 without CET.
#include <string.h>
#include <unistd.h>

int leaf(void) { return 1; }
int calls_libc(void) { return getpid(); }

void returns_for_its_caller(void) { __asm__ volatile("leave; leave; ret"); }
void never_returns(void) { returns_for_its_caller(); }

// It is entered past its first instruction, so it has a frame and was never called.
void uncalled(void) { leaf(); }
void forges_a_frame(void) {
    __asm__ volatile("lea 1f(%%rip), %%rax; push %%rax; push %%rbp; jmp uncalled + 1; 1:" ::: "rax", "memory");
    leaf();
}

// Its caller finds its own frame by rsp, so only the chain needs the rbp that this saves wrongly and later puts right.
void saves_a_wrong_rbp(void), keeps_a_frame_pointer(void);
__asm__(".text; .type saves_a_wrong_rbp, @function; saves_a_wrong_rbp: .cfi_startproc;"
        "add $64, %rbp; push %rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16; mov %rsp, %rbp;"
        "call leaf;"
        "pop %rbp; .cfi_def_cfa_offset 8; .cfi_restore rbp; sub $64, %rbp; ret;"
        ".cfi_endproc; .size saves_a_wrong_rbp, . - saves_a_wrong_rbp;"
        ".type keeps_a_frame_pointer, @function; keeps_a_frame_pointer: .cfi_startproc;"
        "push %rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16; mov %rsp, %rbp;"
        "call saves_a_wrong_rbp;"
        "pop %rbp; .cfi_def_cfa_offset 8; ret;"
        ".cfi_endproc; .size keeps_a_frame_pointer, . - keeps_a_frame_pointer");

void spoils_rbx(void) { __asm__ volatile("inc %rbx"); }
void mends_rbx(void) {
    spoils_rbx();
    __asm__ volatile("dec %rbx");
}

void misaligns(void) { __asm__ volatile("push %%rax; call calls_libc; pop %%rax" ::: "memory"); }
void misaligns_a_leaf(void) { __asm__ volatile("push %%rax; call leaf; pop %%rax" ::: "memory"); }

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "nesting")) never_returns();
    if (!strcmp(argv[1], "stack_is_path")) forges_a_frame();
    if (!strcmp(argv[1], "walks_agree")) keeps_a_frame_pointer();
    if (!strcmp(argv[1], "returns_to_caller")) mends_rbx();
    if (!strcmp(argv[1], "grows_down_aligned")) misaligns();
    if (!strcmp(argv[1], "leaf")) misaligns_a_leaf();
    return 0;
}
