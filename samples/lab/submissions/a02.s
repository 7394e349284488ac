        .intel_syntax noprefix
        .globl  sum
sum:    mov     rbx, 0
next:   dec     rsi
        js      done
        add     rbx, [rdi + 8 * rsi]
        jmp     next
done:   mov     rax, rbx
        ret
