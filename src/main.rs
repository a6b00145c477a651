//! The `reheat` command.

fn main() -> std::process::ExitCode {
    reheat::command()
}
