%macro write 2
        mov     eax, 1
        mov     edi, 1
        mov     esi, %1
        mov     edx, %2
        syscall
%endmacro

        section .text
end_line:
        write   .text, 1
        ret
.text:  db      10
