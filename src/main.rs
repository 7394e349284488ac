fn main() -> std::process::ExitCode {
    stacklens::cli::main()
}
