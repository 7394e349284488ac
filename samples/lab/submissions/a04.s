        .globl  sum
sum:    xor     %eax, %eax
        dec     %rsi
next:   test    %rsi, %rsi
        js      done
        add     (%rdi,%rsi,8), %rax
        jmp     next
done:   ret
