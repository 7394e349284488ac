# The ways in which hand-written code marks its functions, or does not. It prints "1 2 3 30".
        .intel_syntax noprefix
        .globl  main
        .data
numbers:
        .quad   3, 1, 2
        .text

# A loop's label has the function's address too.
count_down:
top:    dec     edi
        jnz     top
        ret

# Only a pointer leads here.
by_value:
        mov     rax, [rdi]
        sub     rax, [rsi]
        ret

# Only a jump leads here.
triple: lea     eax, [rdi + 2 * rdi]
        ret

# Its size takes in a table, a string and another function.
        .type   choose, @function
choose: push    rbx
        jmp     [cases + 8 * rdi]
cases:  .quad   first, second
first:  xor     ebx, ebx
        jmp     way_out
second: call    .Lten
        mov     edi, eax
        pop     rbx
        jmp     triple
format: .asciz  "%ld %ld %ld %d\n"
.Lten:  mov     eax, 10
        ret
        .size   choose, . - choose

main:   push    rbx
        mov     edi, 2
        call    count_down
        mov     edi, offset numbers
        mov     esi, 3
        mov     edx, 8
        mov     ecx, offset by_value
        call    qsort
        xor     edi, edi
        call    choose
        mov     edi, 1
        call    choose
        mov     r8d, eax
        mov     edi, offset format
        mov     rsi, [numbers]
        mov     rdx, [numbers + 8]
        mov     rcx, [numbers + 16]
        xor     eax, eax
        call    printf
        xor     eax, eax
        pop     rbx
        ret

# A part of choose.
way_out:
        mov     eax, ebx
        pop     rbx
        ret
