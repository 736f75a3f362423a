/* Calls `kb_attend` and changes no register but the flags, in which the zero flag says that it gave 0.
 *
 * A call that the C compiler can see, however rare, makes it keep fewer of a loop's values in registers. `kb_heed` in abi.h
 * steps over the red zone, pushes the context, and comes here. `kb_attend_preserving` has the signature of `kb_attend`, for
 * compilers that can be told of a function that keeps every register. */
#if defined(__x86_64__) && defined(__ELF__)

__attribute__((used)) _Bool kb_has_wide_vectors;

__attribute__((constructor)) static void find_vectors(void) { kb_has_wide_vectors = kb_cpu_supports("avx"); }

/* The mask 0xE7 names the registers of x87, SSE, AVX and AVX-512. XSAVE puts them in at most 2,688 bytes, and leaves part of
 * the header at byte 512 as it was, which XRSTOR needs to be zero. */
__asm__(".pushsection .text\n"
        ".globl kb_attend_unseen; .hidden kb_attend_unseen; .type kb_attend_unseen, @function\n"
        "kb_attend_unseen:\n"
        "    push %rbp; mov %rsp, %rbp\n"
        "    .irp r, rax, rbx, rcx, rdx, rsi, rdi, r8, r9, r10, r11; push %\\r; .endr\n"
        "    sub $2688, %rsp; and $-64, %rsp\n"
        "    .irp k, 0, 1, 2, 3, 4, 5, 6, 7; movq $0, 512 + 8 * \\k(%rsp); .endr\n"
        "    mov $0xE7, %eax; xor %edx, %edx\n"
        "    cmpb $0, kb_has_wide_vectors(%rip); je 1f\n"
        "    xsave64 (%rsp); jmp 2f\n"
        "1:  fxsave64 (%rsp)\n"
        "2:  mov 16(%rbp), %rdi; call kb_attend; mov %eax, %ebx\n"
        "    mov $0xE7, %eax; xor %edx, %edx\n"
        "    cmpb $0, kb_has_wide_vectors(%rip); je 3f\n"
        "    xrstor64 (%rsp); jmp 4f\n"
        "3:  fxrstor64 (%rsp)\n"
        "4:  test %bl, %bl\n"
        "    lea -80(%rbp), %rsp\n"
        "    .irp r, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rbx, rax; pop %\\r; .endr\n"
        "    pop %rbp; ret\n"
        ".size kb_attend_unseen, . - kb_attend_unseen\n"
        ".globl kb_attend_preserving; .hidden kb_attend_preserving; .type kb_attend_preserving, @function\n"
        "kb_attend_preserving:\n"
        "    push %rdi; call kb_attend_unseen; pop %rdi; setnz %al; ret\n"
        ".size kb_attend_preserving, . - kb_attend_preserving\n"
        ".popsection");

#endif
