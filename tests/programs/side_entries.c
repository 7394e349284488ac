// Control comes into the middle of functions by ways that their own code does not show.
#include <stdio.h>

int by_forged_return(void), by_table(void), by_register(void);
__asm__(".macro function name, body:vararg\n"
        ".type \\name, @function\n"
        "\\name: \\body\n"
        ".endm\n"
        ".text\n"
        "function seven, nop; mov $7, %eax; ret; .size seven, . - seven\n"
        "function by_forged_return, lea seven(%rip), %rax; inc %rax; push %rax; ret\n"
        ".size by_forged_return, . - by_forged_return\n"
        "function eight, xor %eax, %eax; .Leight: mov $8, %eax; ret; .size eight, . - eight\n"
        "function by_table, jmp *.Ltable(%rip); .size by_table, . - by_table\n"
        "function nine, xor %eax, %eax; .Lnine: mov $9, %eax; ret; .size nine, . - nine\n"
        "function by_register, lea .Lnine(%rip), %rax; jmp *%rax; .size by_register, . - by_register\n"
        ".data; .balign 8; .Ltable: .quad .Leight; .text\n");

int main(void) { printf("%d %d %d\n", by_forged_return(), by_table(), by_register()); }
