        .globl  sum
sum:    push    %rbx
        push    %r12
        sub     $8, %rsp
        xor     %ebx, %ebx
        mov     %rdi, %r12
next:   dec     %rsi
        js      done
        mov     (%r12,%rsi,8), %rdi
        call    square
        add     %rax, %rbx
        jmp     next
done:   mov     %rbx, %rax
        add     $8, %rsp
        pop     %r12
        pop     %rbx
        ret

        .section .note.GNU-stack, "", @progbits
