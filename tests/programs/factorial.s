# As a student writes it: no .type, no .size, no CFI, and a string among the instructions.
	.text
	.globl	main
fact:	pushq	%rbp
	movq	%rsp, %rbp
	movl	$1, %eax
	cmpq	$1, %rdi
	jle	done
	pushq	%rdi
	pushq	%rdi
	decq	%rdi
	call	fact
	popq	%rdi
	popq	%rdi
	imulq	%rdi, %rax
done:	popq	%rbp
	ret
format:	.string	"3! = %ld\n"
report:	pushq	%rbx
	movq	%rdi, %rbx
	call	fact
	leaq	format(%rip), %rdi
	movq	%rax, %rsi
	xorl	%eax, %eax
	call	printf
	popq	%rbx
	ret
main:	subq	$8, %rsp
	movl	$3, %edi
	call	report
	xorl	%eax, %eax
	addq	$8, %rsp
	ret
	.section .note.GNU-stack, "", @progbits
