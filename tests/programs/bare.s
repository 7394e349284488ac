# No libc, and a message right after the last instruction.
	.text
	.globl	_start
_start:	call	greet
	movl	$60, %eax
	movl	$7, %edi
	syscall
text:	.ascii	"\303\251t\303\251\n"
greet:	movl	$1, %eax
	movl	$1, %edi
	leaq	text(%rip), %rsi
	movl	$6, %edx
	syscall
	ret
