        .globl  sum
sum:    xor     %eax, %eax
next:   dec     %rsi
        js      done
        add     (%rsi,%rdi,8), %rax
        jmp     next
done:   ret
