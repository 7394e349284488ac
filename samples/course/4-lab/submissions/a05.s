        .globl  sum
sum:    pushq   %r15
        pushq   %r14
        pushq   %rbp
        movq    %rdi, %r14
        leaq    (%rdi,%rsi,8), %r15
        movq    $0, %rbp
        jmp     check
body:   movq    (%r14), %rdi
        callq   square
        addq    %rax, %rbp
        addq    $8, %r14
check:  cmpq    %r15, %r14
        jb      body
        movq    %rbp, %rax
        popq    %r14
        popq    %r15
        retq

        .section .note.GNU-stack, "", @progbits
