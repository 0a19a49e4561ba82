#[global_allocator]
static ALLOCATOR: gpuplan_trainer::Allocator = gpuplan_trainer::Allocator;

fn main() -> std::process::ExitCode {
    let print_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !gpuplan_trainer::is_panic_handled() {
            print_panic(panic);
        }
    }));
    gpuplan::main()
}
