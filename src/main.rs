#[global_allocator]
static ALLOCATOR: gpuplan_trainer::Allocator = gpuplan_trainer::Allocator;

fn main() -> std::process::ExitCode {
    gpuplan::main()
}
