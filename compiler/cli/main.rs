/// With glibc's, a check takes half as long again, and more so the larger the policy is.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    polc::main()
}
