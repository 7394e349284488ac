# The first number and the sum of the rest.
        .globl  sum
sum:    cmp     $1, %rsi
        jle     empty
        push    %rbp
        push    %rdi
        push    %rsi
        mov     (%rdi), %rdi
        call    square
        mov     %rax, %rbp
        mov     8(%rsp), %rdi
        add     $8, %rdi
        mov     (%rsp), %rsi
        dec     %rsi
        call    sum
        add     %rbp, %rax
        add     $16, %rsp
        pop     %rbp
        ret
empty:  xor     %eax, %eax
        ret

        .section .note.GNU-stack, "", @progbits
