fn main() -> std::process::ExitCode {
    polc::main()
}
