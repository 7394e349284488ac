        .globl  sum
sum:    push    %rbx
        push    %r12
        push    %r13
        xor     %ebx
        mov     %rdi, %r12
        mov     %rsi, %r13
next:   dec     %r13
        js      done
        mov     (%r12,%r13,8), %rdi
        call    square
        add     %rax, %rbx
        jmp     next
done:   mov     %rbx, %rax
        pop     %r13
        pop     %r12
        pop     %rbx
        ret

        .section .note.GNU-stack, "", @progbits
