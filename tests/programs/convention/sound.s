# Each exported function is correct, though it may look otherwise.
# The syntax is what GAS and NASM have in common, give or take a few words.
.intel_syntax noprefix
.data
number: .asciz "%ld "
real: .asciz "%f %ld "
text: .asciz "hello"
kept: .quad 0
other_stack: .zero 65536
.text

idle:
    mov rax, rdi
    ret

.globl saved_in_every_way
saved_in_every_way:
    mov r8, rbx
    movq xmm3, r12
    mov [rip + kept], r13
    mov [rsp - 128], r14
    xchg r15, r9
    mov ebx, 1
    mov r12d, 2
    mov r13d, 3
    mov r14d, 4
    mov r15d, 5
    xchg r15, r9
    mov r14, [rsp - 128]
    mov r13, [rip + kept]
    movq r12, xmm3
    mov rbx, r8
    mov eax, 0
    ret

.globl saved_in_one_vector
saved_in_one_vector:
    movq xmm0, rbx
    movq xmm1, r12
    punpcklqdq xmm0, xmm1
    mov ebx, 1
    mov r12d, 2
    movq rbx, xmm0
    psrldq xmm0, 8
    movq r12, xmm0
    mov eax, 0
    ret

.globl popped_through_scratch
popped_through_scratch:
    push rbx
    push r12
    mov ebx, 1
    mov r12d, 1
    pop rcx
    pop rbx
    mov r12, rcx
    mov eax, 0
    ret

.globl with_enter
with_enter:
    enter 32, 0
    mov [rbp - 8], rdi
    call twice
    add rax, [rbp - 8]
    leave
    ret

.globl realigned
realigned:
    push rbx
    mov rbx, rsp
    and rsp, -64
    sub rsp, 64
    mov [rsp], rdi
    call twice
    add rax, [rsp]
    mov rsp, rbx
    pop rbx
    ret

.globl pushes_to_align
pushes_to_align:
    push rcx
    call twice
    pop rcx
    push rcx
    push r10
    push rsi
    mov rdi, rax
    call twice
    pop rdx
    pop rdx
    pop rdx
    ret

.globl scratch_kept_on_the_stack
scratch_kept_on_the_stack:
    mov ecx, 3
keep_again:
    push rcx
    mov rdi, rcx
    call twice
    pop rcx
    loop keep_again
    ret

.globl sets_after_a_call
sets_after_a_call:
    sub rsp, 8
    call twice
    xor esi, esi
    sub r8, r8
    and r9d, 0
    or r10, -1
    mov cl, 2
    shl rsi, cl
    cmp rax, 1
    sbb edi, edi
    setb dl
    cmovl r11, rax
    cmovge r11, rsi
    add al, dl
    add rsi, r8
    add rsi, r9
    add rsi, r10
    add rsi, r11
    add rsi, rdi
    pxor xmm4, xmm4
    pcmpeqd xmm6, xmm6
    cvtsi2sd xmm7, rsi
    addsd xmm4, xmm7
    addsd xmm4, xmm6
    add rsp, 8
    ret

divide:
    mov rax, rdi
    xor edx, edx
    div rsi
    ret

larger:
    ucomisd xmm0, xmm1
    jae larger_is_first
    movsd xmm0, xmm1
larger_is_first:
    ret

.globl results_in_every_register
results_in_every_register:
    push rbx
    call make_pair
    lea rbx, [rax + rdx]
    call make_point
    addsd xmm0, xmm1
    call larger
    cvttsd2si rdi, xmm0
    mov esi, 2
    call divide
    add rbx, rdx
    mov edi, 7
    mov esi, 2
    call ldiv@PLT
    lea rax, [rbx + rdx]
    pop rbx
    ret

.globl private_leaf_unaligned
private_leaf_unaligned:
    call idle
    ret

.globl helper_without_a_symbol
helper_without_a_symbol:
    call .Lunlisted
    ret
.Lunlisted:
    mov rax, rdi
    ret

aligns_for_itself:
    call twice
    ret

.globl helper_makes_up_for_it
helper_makes_up_for_it:
    call aligns_for_itself
    ret

.globl through_a_pointer
through_a_pointer:
    mov qword ptr [rsi], 9
    mov qword ptr [rsi + 24], 9
    mov eax, 0
    ret

.globl filled_by_others
filled_by_others:
    sub rsp, 40
    mov rdi, rsp
    call fill
    lea rdi, [rsp + 8]
    lea rsi, [rip + text]
    call strcpy@PLT
    mov eax, 228
    xor edi, edi
    lea rsi, [rsp + 16]
    syscall
    mov rax, [rsp]
    add al, [rsp + 9]
    add rax, [rsp + 16]
    add rsp, 40
    ret

.globl red_zone_for_the_kernel
red_zone_for_the_kernel:
    mov byte ptr [rsp - 1], 10
    lea rsi, [rsp - 1]
    mov edi, 1
    mov edx, 1
    mov eax, 1
    syscall
    mov eax, 1
    syscall
    ret

.globl red_zone_between_calls
red_zone_between_calls:
    push rbx
    mov [rsp - 8], rdi
    mov rdi, [rsp - 8]
    call twice
    mov [rsp - 8], rax
    add rax, [rsp - 8]
    pop rbx
    ret

.globl copies_padding
copies_padding:
    sub rsp, 40
    mov byte ptr [rsp], 1
    mov rax, [rsp]
    mov rdx, [rsp + 8]
    mov [rsi], rax
    mov [rsi + 8], rdx
    and byte ptr [rsp + 16], 0xf0
    or byte ptr [rsp + 16], 5
    movzx eax, byte ptr [rsp + 16]
    and eax, 15
    add rsp, 40
    ret

.globl seven_owns_its_argument
seven_owns_its_argument:
    push rbp
    mov rbp, rsp
    add [rbp + 16], r9
    mov rax, [rbp + 16]
    mov qword ptr [rbp + 16], 0
    pop rbp
    ret

eighth:
    mov rax, [rsp + 16]
    add rax, [rsp + 8]
    ret

.globl passes_on_the_stack
passes_on_the_stack:
    push rbx
    push rdi
    push rdi
    call eighth
    mov [rsp], rax
    mov [rsp + 8], rax
    call eighth
    add rsp, 16
    pop rbx
    ret

take_wide:
    mov rdx, [rsp + 8]
    mov qword ptr [rsp + 32], 0
    movzx eax, dl
    add rax, [rsp + 16]
    ret

.globl struct_by_value
struct_by_value:
    lea rdi, [rip + take_wide]
    jmp pass_wide

.globl reads_its_return_address
reads_its_return_address:
    push rbp
    mov rbp, rsp
    mov rax, [rbp + 8]
    mov rdx, [rbp]
    sub rax, [rdx + 8]
    pop rbp
    ret

.globl returns_by_jumping
returns_by_jumping:
    pop rcx
    mov eax, 0
    jmp rcx

.globl jumps_by_returning
jumps_by_returning:
    lea rax, [rip + idle]
    push rax
    ret

.globl sets_an_argument_and_falls_through
sets_an_argument_and_falls_through:
    mov edi, 10
.globl takes_that_argument
takes_that_argument:
    lea rax, [rdi + 1]
    ret

.globl shares_an_epilogue
shares_an_epilogue:
    push rbx
    mov rbx, rdi
    jmp shared_epilogue

.globl has_that_epilogue
has_that_epilogue:
    push rbx
    lea rbx, [rdi + 1]
shared_epilogue:
    mov rax, rbx
    pop rbx
    ret

.globl recurses
recurses:
    mov eax, 1
    cmp rdi, 1
    jle recursion_ends
    push rdi
    dec rdi
    call recurses
    pop rdi
    imul rax, rdi
recursion_ends:
    ret

called_back:
    push r12
    mov r12, rdi
    call twice
    add rax, r12
    pop r12
    ret

.globl calls_back
calls_back:
    push r12
    mov r12, rdi
    mov rsi, rdi
    lea rdi, [rip + called_back]
    call apply
    add rax, r12
    pop r12
    ret

on_signal:
    mov rcx, rdi
    ret

.globl is_interrupted
is_interrupted:
    push r12
    mov edi, 10
    lea rsi, [rip + on_signal]
    call signal@PLT
    mov eax, 39
    syscall
    mov r12, rax
    mov edi, eax
    mov esi, 10
    mov eax, 62
    syscall
    lea rax, [r12 + rsi]
    pop r12
    ret

forward:
    sub rsp, 8
    call printf@PLT
    add rsp, 8
    ret

.globl forwards_al
forwards_al:
    lea rdi, [rip + forward]
    jmp pass_format

.globl sets_al_early
sets_al_early:
    sub rsp, 8
    mov eax, 1
    cvtsi2sd xmm0, rax
    mov rsi, rax
    lea rdi, [rip + real]
    call printf@PLT
    lea rdi, [rip + number]
    mov esi, 1
    mov al, 8
    call printf@PLT
    add rsp, 8
    ret

.globl copies_backwards
copies_backwards:
    lea rdi, [rsi + 24]
    add rsi, 16
    mov ecx, 3
    std
    rep movsq
    cld
    mov eax, 0
    ret

.globl on_another_stack
on_another_stack:
    push rbx
    mov rbx, rsp
    lea rsp, [rip + other_stack + 65000]
    and rsp, -16
    call called_back
    mov rsp, rbx
    pop rbx
    ret

keeps_all:
    push rcx
    push rsi
    mov ecx, 1
    mov esi, 2
    lea eax, [rcx + rsi]
    pop rsi
    pop rcx
    ret
.globl counts_on_a_helper_that_keeps_all
counts_on_a_helper_that_keeps_all:
    mov ecx, 3
once_more:
    call keeps_all
    loop once_more
    ret

quotient_and_rest:
    mov rax, rdi
    cqo
    idiv rsi
    ret
.globl takes_a_second_result
takes_a_second_result:
    mov edx, 2
    mov rsi, rdx
    call quotient_and_rest
    add rax, rdx
    ret

.globl comes_back_by_longjmp
comes_back_by_longjmp:
    push rbx
    lea rdi, [rip + other_stack]
    call _setjmp@PLT
    test eax, eax
    jnz has_come_back
    call jumps_far
has_come_back:
    pop rbx
    ret

jumps_far:
    push rax
    mov ebx, 1
    lea rdi, [rip + other_stack]
    mov esi, 1
    call longjmp@PLT

.globl never_returns
never_returns:
    push rax
    mov ebx, 0
    mov edi, ebx
    call exit@PLT
