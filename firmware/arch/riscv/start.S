/* Start-up and the trap entry. Assemblers since 2022 want the CSR instructions asked for. */
    .option arch, +zicsr

    .section .vectors, "ax"
    .globl mrpc_start
mrpc_start:
    csrci mstatus, 8
    csrw mie, zero
    la t0, trap
    csrw mtvec, t0
    la sp, mrpc_stack_end
    la tp, mrpc_thread_start
    call mrpc_riscv_protect_memory
    tail mrpc_mcu_start

.macro each_saved instruction
    .set offset, 0
    .irp register, ra, t0, t1, t2, t3, t4, t5, t6, a0, a1, a2, a3, a4, a5, a6, a7
    \instruction \register, offset(sp)
    .set offset, offset + 4
    .endr
.endm

/* Call mrpc_riscv_trap(sp, ra) on the handlers' stack. Traps do not nest. */
    .text
    .balign 64
trap:
    csrw mscratch, sp
    la sp, mrpc_handler_stack_end - 64
    each_saved sw
    csrr a0, mscratch
    mv a1, ra
    call mrpc_riscv_trap
    each_saved lw
    csrr sp, mscratch
    mret
