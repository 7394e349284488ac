//! Linux processes: starting, stopping, reading and steering them. Nothing here knows of DWARF.

mod attach;
pub(crate) mod calls;
mod capture;
mod core;
mod files;
mod halted;
mod inject;
mod launch;
mod limits;
mod maps;
mod memory;
pub(crate) mod outputs;
mod pages;
mod ptrace;
mod refusal;
mod registrations;
pub(crate) mod restart;
mod shared;
mod signal_info;
mod signals;
mod stack;
mod stopper;
pub(crate) mod transfer;
mod userfault;
mod waiter;

pub(crate) use attach::{AttachError, Attached};
pub(crate) use capture::Capture;
pub(crate) use core::{CoreError, SavedMemory, is_core, read_core};
pub(crate) use files::{Device, device, holds_socket};
pub(crate) use halted::{Halted, HaltedThread};
pub(crate) use inject::{Injector, SYSCALL};
pub use launch::{Launch, LaunchError, Streams};
pub(crate) use limits::{address_space_limit, has_lost_privileges, has_own_seccomp_filter};
pub(crate) use maps::{Area, loaded_files};
pub(crate) use memory::ProcessMemory;
pub(crate) use nix::libc::{user_fpregs_struct as FloatRegisters, user_regs_struct as RawRegisters};
pub(crate) use pages::{InitialStack, Written, above_guard, touched};
pub(crate) use ptrace::{Stop, Tracee, register_mut, registers_of};
pub use refusal::Refusal;
pub(crate) use registrations::Registrations;
pub(crate) use shared::SharedMemory;
pub(crate) use signal_info::{RawSignalInfo, SignalInfo};
pub(crate) use stack::{
    UNLIMITED, area_around, grow_stack, is_glibc_thread, main_stack, new_thread_stack, thread_stack,
};
pub use stopper::Stopper;
pub(crate) use userfault::Userfault;
pub(crate) use waiter::Waiter;

/// The kernel maps and guards memory in pages of this size.
pub const PAGE: u64 = 4096;
