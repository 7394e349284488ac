        .globl  sum
sum:    mov     $0, %eax
again:  cmp     $0, %rsi
        je      out
        mov     -8(%rdi,%rsi,8), %rcx
        imul    %rcx, %rcx
        add     %rcx, %rax
        jmp     again
out:    ret

        .section .note.GNU-stack, "", @progbits
