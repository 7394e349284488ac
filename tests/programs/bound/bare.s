# No libc, no sizes and no unwind tables. The comments count the bytes below each function's CFA.
        .globl _start
_start: call outer              # 8
        mov $60, %eax
        xor %edi, %edi
        syscall

outer:  push %rbx               # 16
        sub $32, %rsp           # 48
        call first
        add $32, %rsp
        jmp ending              # with rbx still pushed

first:  push %rbx               # 16
        call leaf
ending: pop %rbx
        ret

leaf:   movq $0, -40(%rsp)      # 48, in the red zone
        ret

        .globl pushes
pushes: push %rbp
        mov %rsp, %rbp
again:  push %rdi
        dec %rdi
        jnz again
        leave
        ret

        .globl chooses
chooses:
        call *table(,%rdi,8)    # 8
        ret

unseen: sub $1000, %rsp         # 1,008
        add $1000, %rsp
        ret

        .data
table:  .quad leaf, unseen
