/// Reading a large program's DWARF makes many small allocations, and glibc's allocator faults for each fresh page.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    stacklens::cli::main()
}
