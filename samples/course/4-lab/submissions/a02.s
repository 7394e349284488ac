        .intel_syntax noprefix
        .globl  sum
sum:    mov     rbx, 0
        sub     rsp, 24
        mov     [rsp], rdi
        mov     [rsp + 8], rsi
next:   dec     qword ptr [rsp + 8]
        js      done
        mov     rdi, [rsp]
        mov     rsi, [rsp + 8]
        mov     rdi, [rdi + 8 * rsi]
        call    square
        add     rbx, rax
        jmp     next
done:   mov     rax, rbx
        add     rsp, 24
        ret

        .section .note.GNU-stack, "", @progbits
