//! Orders the CPU's accesses as a device sees them. Fences between threads are too weak for
//! that on Arm, where they cover only the CPUs, and on RISC-V, where they leave out registers.
#![allow(unsafe_code)]

/// No access moves across this, except that a read may pass an earlier write.
#[inline(always)]
pub(crate) fn for_device() {
    // SAFETY: an empty block. It only holds the compiler back, since the CPU keeps this order.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("", options(nostack, preserves_flags));
    }
    // SAFETY: a barrier changes neither registers nor memory.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("dmb osh", options(nostack, preserves_flags));
    }
    // SAFETY: as above.
    #[cfg(target_arch = "riscv64")]
    unsafe {
        std::arch::asm!("fence iorw, iorw", options(nostack, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "riscv64")))]
    std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
}
