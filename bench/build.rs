//! Makes the baseline's `main` an ordinary function, so that a wrapper can run it as a task, as `Operator` runs its controllers.

use std::{env, fs, io, path::PathBuf};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=baseline/main.rs");
    let source = fs::read_to_string("baseline/main.rs")?;
    let (main, module) = ("#[tokio::main]\nasync fn main(", "mod cloud;\n");
    let (_, code) = source
        .split_once(module)
        .filter(|(_, code)| code.contains(main))
        .ok_or_else(|| io::Error::other("the baseline has changed"))?;
    let folder = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    fs::write(folder.join("baseline.rs"), code.replace(main, "async fn run("))
}
