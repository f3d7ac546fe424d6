//! The `polc` binary.

/// With glibc's allocator a check takes 1.5 times as long, and the factor grows with the policy.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    polc::main()
}
