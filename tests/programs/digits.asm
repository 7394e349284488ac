; Prints 321 with no C library, and exits with 5.
%include "digits.inc"
        global  _start

        section .bss
digit:  resb    1

        section .text
count:
.again: push    rdi
        call    .show
        pop     rdi
        dec     edi
        jnz     .again
        ret
.show:  add     edi, '0'
        mov     [digit], dil
        write   digit, 1
        ret

_start: mov     edi, 3
        call    count
        call    end_line
        mov     eax, 60
        mov     edi, 5
        syscall
motto:  db      "no code"
