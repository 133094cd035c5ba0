//! `kubectl conditions`: see, wait for, lint and export the status of anything in a cluster.

fn main() -> std::process::ExitCode {
    kubectl_conditions::main()
}
