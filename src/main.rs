use std::{io::Write, process::ExitCode};

/// Reading a large program's DWARF makes many small allocations, and glibc's allocator faults for each fresh page.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let status = stacklens::cli::main();
    std::io::stdout().flush().ok();
    // A plain return would let the allocator spend milliseconds on tidying pages that the kernel is about to free.
    let number = (0..=u8::MAX).find(|&number| ExitCode::from(number) == status);
    signal_hook::low_level::exit(number.unwrap_or(u8::MAX).into())
}
