fn main() -> std::process::ExitCode {
    gpuplan::main()
}
