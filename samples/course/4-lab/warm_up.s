triple: mov     %rdi, %rbx
        lea     (%rbx,%rbx,2), %rax
        ret

        .globl  main
main:   mov     $0, %eax
        push    %rbx
        mov     $10, %ebx
        mov     $4, %edi
        call    triple
        add     %rbx, %rax
        pop     %rbx
        ret
