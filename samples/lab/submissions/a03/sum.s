        .globl  sum
sum:    xor     %eax, %eax
next:   dec     %rsi
        jle     done
        add     (%rdi,%rsi,8), %rax
        jmp     next
done:   ret
