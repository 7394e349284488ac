# long sum(const long *numbers, long count)
#
# Return square(numbers[0]) + ... + square(numbers[count - 1]). Call square, which is in driver.c,
# for each number. Keep to the calling convention:
#   - Arguments arrive in rdi and rsi, and the result leaves in rax.
#   - Hand back rbx, rbp and r12 to r15 as you found them. A call may change any other register.
#   - rsp is a multiple of 16 at each call.
#
# Check your work:   stacklens check driver.c sum.s
# Step through it:   stacklens tui driver.c sum.s

        .text
        .globl  sum
sum:    xor     %eax, %eax      # replace this line with your code
        ret

        .section .note.GNU-stack, "", @progbits
