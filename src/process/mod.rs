//! Linux processes: starting, stopping, reading and steering them. Nothing here knows of DWARF.

mod attach;
mod capture;
mod core;
mod halted;
mod inject;
mod launch;
mod limits;
mod maps;
mod memory;
pub mod outputs;
mod pages;
mod ptrace;
mod registrations;
pub mod restart;
mod shared;
mod signals;
mod stack;
mod stopper;

pub use attach::{AttachError, Attached};
pub use capture::Capture;
pub use core::{CoreError, CoreMemory, read_core};
pub use halted::{Halted, HaltedThread};
pub use inject::{Injector, SYSCALL};
pub use launch::{Launch, LaunchError, Streams};
pub use limits::{address_space_limit, has_lost_privileges};
pub use maps::{Area, loaded_files};
pub use memory::ProcessMemory;
pub use nix::libc::{user_fpregs_struct as FloatRegisters, user_regs_struct as RawRegisters};
pub use pages::{InitialStack, Written, above_guard, touched};
pub use ptrace::{SignalInfo, Stop, Tracee, Waiter, register_mut, registers_of};
pub use registrations::Registrations;
pub use shared::SharedMemory;
pub use stack::{UNLIMITED, main_stack, thread_stack};
pub use stopper::Stopper;

/// The kernel maps and guards memory in pages of this size.
pub const PAGE: u64 = 4096;
