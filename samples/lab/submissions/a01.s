        .globl  sum
sum:    xor     %eax, %eax
next:   dec     %rsi
        js      done
        add     (%rdi,%rsi,8), %rax
        jmp     next
done:   ret
