# Assembly by hand: callee-saved and caller-saved registers
        .text

# long factorial(long n)
factorial:
        push    %rbx                    # callee-saved: the caller expects it back
        mov     %rdi, %rbx
        mov     $1, %eax
        cmp     $1, %rdi
        jle     1f
        dec     %rdi
        call    factorial
        imul    %rbx, %rax
1:      pop     %rbx
        ret

# long arrangements(long n, long k), which is n! / (n - k)!
arrangements:
        push    %rbp
        mov     %rsp, %rbp
        sub     $16, %rsp
        push    %rdi                    # caller-saved: factorial may change both
        push    %rsi
        call    factorial
        pop     %rsi
        pop     %rdi
        mov     %rax, -8(%rbp)
        sub     %rsi, %rdi
        call    factorial
        mov     %rax, %rcx
        mov     -8(%rbp), %rax
        cqo
        idiv    %rcx
        leave
        ret

        .globl  main
main:
        sub     $8, %rsp                # rsp must be a multiple of 16 at a call
        mov     $3, %edi
        mov     $1, %esi
        call    arrangements
        lea     format(%rip), %rdi
        mov     %rax, %rsi
        xor     %eax, %eax
        call    printf@PLT
        xor     %eax, %eax
        add     $8, %rsp
        ret

        .section .rodata
format: .string "%ld arrangements\n"

        .section .note.GNU-stack, "", @progbits
