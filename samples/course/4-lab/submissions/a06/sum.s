        .text
        .globl  sum
sum:    push    %rbp
        mov     %rsp, %rbp
        xor     %eax
        leave
        ret

        .section .note.GNU-stack, "", @progbits
