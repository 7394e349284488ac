/// Planning the probes of a large program is mostly allocation and page faults, and this halves both.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    stacklens::cli::main()
}
