# Each exported function makes the mistakes that are marked `#! kind subject`, and no others.
# The syntax is what GAS and NASM have in common, give or take a few words.
.intel_syntax noprefix
.data
number: .asciz "%ld "
real: .asciz "%f "
text: .asciz "123456789012345678901234567890"
.text

idle:
    mov rax, rdi
    ret

loud:
    sub rsp, 8
    lea rdi, [rip + text]
    call puts@PLT
    add rsp, 8
    ret

store_seven:
    mov qword ptr [rdi], 7
    ret

.globl unsaved
unsaved:
    mov rbx, rdi #! callee_saved rbx
    lea rax, [rbx + 1]
    ret

.globl unsaved_and_put_right
unsaved_and_put_right:
    inc r13 #! callee_saved r13
    dec r13
    mov eax, 1
    ret

.globl unsaved_by_cpuid
unsaved_by_cpuid:
    xor eax, eax
    cpuid #! callee_saved rbx
    ret

.globl saved_too_late
saved_too_late:
    mov r12, rdi #! callee_saved r12
    push r12
    call twice
    pop r12
    ret

.globl half_saved
half_saved:
    mov dword ptr [rsp - 4], r14d
    mov r14d, 1 #! callee_saved r14
    mov r14d, dword ptr [rsp - 4]
    mov eax, 0
    ret

.globl unsaved_frame_pointer
unsaved_frame_pointer:
    mov rbp, rsp #! callee_saved rbp
    mov eax, 0
    ret

.globl push_dropped
push_dropped:
    mov rbx, rdi #! callee_saved rbx
    call twice
    add rax, rbx
    pop rbx
    ret

.globl two_mistakes
two_mistakes:
    mov r15, rdi #! callee_saved r15
    call twice #! misaligned_call rsp
    ret

.globl not_restored
not_restored:
    push r12
    mov r12, rdi
    mov rax, r12
    add rsp, 8
    ret #! callee_saved r12

.globl changed_again
changed_again:
    push r12
    mov r12, rdi
    pop r12
    xor r12d, r12d #! callee_saved r12
    mov eax, 0
    ret

.globl restored_from_a_local
restored_from_a_local:
    mov [rsp - 8], r12
    mov [rsp - 16], rdi
    mov r12, rdi
    mov rax, r12
    mov r12, [rsp - 16] #! callee_saved r12
    ret

.globl pops_swapped
pops_swapped:
    push r12
    push r13
    xor eax, eax
    pop r12 #! pop_order r12
    pop r13
    ret

.globl pop_swapped_with_scratch
pop_swapped_with_scratch:
    push r12
    push rdi
    mov r12, rdi
    pop r12 #! pop_order r12
    pop rax
    ret

.globl pop_dropped
pop_dropped:
    push rbx
    push r12
    mov rax, rdi
    pop r12
    ret #! unbalanced_stack rsp

.globl pop_too_many
pop_too_many:
    push rbp
    mov rbp, rsp
    mov eax, 1
    leave
    pop rbp #! unbalanced_stack rsp
    ret

.globl amounts_differ
amounts_differ:
    push rbx
    sub rsp, 16
    call twice
    add rsp, 32 #! unbalanced_stack rsp
    pop rbx
    ret

.globl room_not_given_back
room_not_given_back:
    sub rsp, 24
    call twice
    ret #! unbalanced_stack rsp

.globl pushes_in_a_loop
pushes_in_a_loop:
    push rbx
    mov ebx, 3
pushes_again:
    push rbx
    push rbx
    mov rdi, rbx
    call twice
    pop rcx
    dec ebx
    jnz pushes_again
    pop rbx
    ret #! unbalanced_stack rsp

.globl leave_without_prologue
leave_without_prologue:
    mov eax, 1
    leave #! unbalanced_stack rbp
    ret

.globl frame_pointer_as_scratch
frame_pointer_as_scratch:
    push rbp
    mov rbp, rsp
    mov rbp, rdi #! unbalanced_stack rbp
    leave
    ret

.globl tail_jump_to_c
tail_jump_to_c:
    push rbx
    jmp twice #! unbalanced_stack rsp

.globl tail_jump_to_library
tail_jump_to_library:
    sub rsp, 8
    lea rdi, [rip + text]
    jmp puts@PLT #! unbalanced_stack rsp

.globl tail_jump_to_assembly
tail_jump_to_assembly:
    push rbx
    test rdi, rdi
    jnz idle #! unbalanced_stack rsp
    pop rbx
    ret

.globl tail_jump_unsaved
tail_jump_unsaved:
    mov r12, rdi #! callee_saved r12
    jmp twice

.globl runs_on
runs_on:
    lea rax, [rdi + rdi] #! missing_ret runs_on
.balign 16

.globl after_the_padding
after_the_padding:
    mov eax, 1
    ret

.globl loop_runs_on
loop_runs_on:
    xor eax, eax
loop_again:
    inc rax
    cmp rax, rdi
    jl loop_again #! missing_ret loop_runs_on

.globl after_the_loop
after_the_loop:
    mov eax, 1
    ret

.globl call_runs_on
call_runs_on:
    call idle #! missing_ret call_runs_on

.globl after_the_call
after_the_call:
    mov eax, 1
    ret

.globl misaligned_thrice
misaligned_thrice:
    call twice #! misaligned_call rsp
    mov rdi, rax
    call twice
    lea rdi, [rip + text]
    call puts@PLT
    ret

.globl misaligned_through_a_helper
misaligned_through_a_helper:
    call loud #! misaligned_call rsp
    ret

.globl misaligned_through_a_pointer
misaligned_through_a_pointer:
    lea rax, [rip + twice]
    call rax #! misaligned_call rsp
    ret

.globl counter_in_rcx
counter_in_rcx:
    sub rsp, 8
    mov ecx, 3
count_down:
    mov edi, 1
    call idle
    dec ecx #! caller_saved rcx
    jnz count_down
    add rsp, 8
    ret

.globl argument_passed_twice
argument_passed_twice:
    sub rsp, 8
    call twice
    call twice #! caller_saved rdi
    add rsp, 8
    ret

.globl argument_passed_on_to_assembly
argument_passed_on_to_assembly:
    call idle
    call idle #! caller_saved rdi
    add rax, 1
    ret

.globl argument_for_a_format
argument_for_a_format:
    sub rsp, 8
    mov esi, 4
    call twice
    lea rdi, [rip + number]
    xor eax, eax
    call printf@PLT #! caller_saved rsi
    add rsp, 8
    ret

.globl result_from_scratch
result_from_scratch:
    sub rsp, 8
    mov r8, rdi
    call twice
    mov rax, r8 #! caller_saved r8
    add rsp, 8
    ret

.globl result_across_a_void_call
result_across_a_void_call:
    sub rsp, 8
    mov eax, 4
    call nothing
    add rax, 1 #! caller_saved rax
    add rsp, 8
    ret

.globl rdx_is_no_result
rdx_is_no_result:
    sub rsp, 8
    mov edx, 4
    call twice
    add rax, rdx #! caller_saved rdx
    add rsp, 8
    ret

.globl pointer_in_scratch
pointer_in_scratch:
    sub rsp, 8
    call twice
    mov [rsi], rax #! caller_saved rsi
    add rsp, 8
    ret

.globl vector_across_a_call
vector_across_a_call:
    sub rsp, 8
    cvtsi2sd xmm0, rdi
    movsd xmm5, xmm0
    call half
    addsd xmm0, xmm5 #! caller_saved xmm5
    cvttsd2si rax, xmm0
    add rsp, 8
    ret

.globl saved_in_scratch
saved_in_scratch:
    sub rsp, 8
    mov r10, rbx
    mov rbx, rdi
    call twice
    mov rbx, r10 #! caller_saved r10
    add rsp, 8
    ret

.globl rcx_after_syscall
rcx_after_syscall:
    mov ecx, 2
    mov eax, 39
    syscall
    add rax, rcx #! caller_saved rcx
    ret

.globl r11_after_syscall
r11_after_syscall:
    mov r11, rdi
    mov eax, 39
    syscall
    mov rax, r11 #! caller_saved r11
    ret

.globl locals_without_room
locals_without_room:
    push rbp
    mov rbp, rsp
    mov [rbp - 120], rdi #! below_rsp rsp
    mov [rbp - 112], rdi
    call idle
    add rax, [rbp - 120]
    add rax, [rbp - 112]
    pop rbp
    ret

.globl saved_below_rsp
saved_below_rsp:
    mov [rsp - 16], r12 #! below_rsp rsp
    mov r12, rdi
    call idle
    mov r12, [rsp - 16]
    ret

.globl buffer_without_room
buffer_without_room:
    push rbp
    mov rbp, rsp
    lea rdi, [rbp - 64]
    call fill #! below_rsp rsp
    mov rax, [rbp - 64]
    pop rbp
    ret

.globl buffer_for_assembly
buffer_for_assembly:
    lea rdi, [rsp - 64]
    call store_seven #! below_rsp rsp
    mov eax, 0
    ret

.globl beyond_the_red_zone
beyond_the_red_zone:
    mov [rsp - 136], rdi #! red_zone rsp
    mov rax, [rsp - 136]
    ret

.globl array_beyond_the_red_zone
array_beyond_the_red_zone:
    lea rdi, [rsp - 160]
    mov ecx, 20
    xor eax, eax
    rep stosq #! red_zone rsp
    ret

.globl seven_return_address
seven_return_address:
    mov rax, [rsp] #! stack_argument return address
    ret

.globl seven_push_forgotten
seven_push_forgotten:
    push rbx
    mov ebx, dword ptr [rsp + 8] #! stack_argument return address
    mov rax, rbx
    pop rbx
    ret

.globl seven_saved_register
seven_saved_register:
    push rbx
    push r12
    mov rax, r9
    add rax, [rsp + 8] #! stack_argument rbx
    pop r12
    pop rbx
    ret

.globl seven_one_too_far
seven_one_too_far:
    mov rax, r9
    add rax, [rsp + 16] #! stack_argument caller's frame
    ret

.globl seven_callers_variable
seven_callers_variable:
    mov rax, [rsp + 48] #! stack_argument ledger
    ret

.globl over_return_address
over_return_address:
    push rbp
    mov rbp, rsp
    mov [rbp + 8], rdi #! overwrite return address
    pop rbp
    ret

.globl over_saved_register
over_saved_register:
    push rbp
    mov rbp, rsp
    push r12
    sub rsp, 8
    mov dword ptr [rbp - 4], edi #! overwrite r12
    mov eax, 0
    add rsp, 8
    pop r12
    pop rbp
    ret

.globl over_callers_variable
over_callers_variable:
    mov [rsp + 32], rdi #! overwrite ledger
    mov rax, [rsp + 32]
    ret

scribble:
    mov [rsp + 8], rdi #! overwrite caller's frame
    ret

.globl over_assembly_callers_local
over_assembly_callers_local:
    sub rsp, 8
    mov [rsp], rsi
    call scribble
    pop rax
    ret

.globl loop_over_the_frame
loop_over_the_frame:
    push rbx
    sub rsp, 16
    xor ecx, ecx
fill_next:
    mov [rsp + 8 * rcx], rcx #! overwrite return address
    inc ecx
    cmp ecx, 4
    jl fill_next
    add rsp, 16
    pop rbx
    ret

.globl library_over_the_frame
library_over_the_frame:
    sub rsp, 24
    mov rdi, rsp
    lea rsi, [rip + text]
    call strcpy@PLT #! overwrite return address
    add rsp, 24
    ret

.globl al_never_set
al_never_set:
    sub rsp, 8
    mov rsi, rdi
    lea rdi, [rip + number]
    call printf@PLT #! variadic_al al
    add rsp, 8
    ret

.globl al_left_from_a_result
al_left_from_a_result:
    sub rsp, 8
    xor edi, edi
    call twice
    mov rsi, rax
    mov edi, 1
    call total #! variadic_al al
    add rsp, 8
    ret

.globl al_too_small
al_too_small:
    sub rsp, 8
    cvtsi2sd xmm0, rdi
    lea rdi, [rip + real]
    xor eax, eax
    call printf@PLT #! variadic_al al
    add rsp, 8
    ret

.globl direction_at_ret
direction_at_ret:
    std #! direction_flag direction flag
    mov eax, 0
    ret

.globl direction_at_call
direction_at_call:
    sub rsp, 8
    std #! direction_flag direction flag
    call twice
    cld
    add rsp, 8
    ret

.globl local_never_set
local_never_set:
    sub rsp, 24
    add [rsp + 8], rdi #! unset_local rsp+8
    mov rax, [rsp + 8]
    add rsp, 24
    ret

.globl local_at_another_offset
local_at_another_offset:
    push rbp
    mov rbp, rsp
    mov [rbp - 8], rdi
    mov rax, [rbp - 16] #! unset_local rbp-16
    pop rbp
    ret

squared:
    mov rax, rdi
    mul rdi
    ret
.globl rdx_across_mul
rdx_across_mul:
    mov edx, 5
    call squared
    add rax, rdx #! caller_saved rdx
    ret
