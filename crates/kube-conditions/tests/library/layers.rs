//! The library's modules import in one direction, and the first four do no I/O.

use std::{fs, path::Path};

const LAYERS: [&str; 9] =
    ["model", "policy", "health", "lint", "metrics", "store", "writer", "reporter", "operator"];
const PURE: usize = 4;

/// The code of each file under `folder`, without comments.
fn sources(folder: &Path) -> Vec<(String, String)> {
    let read = |path: std::path::PathBuf| match fs::read_to_string(&path) {
        Ok(text) => vec![(
            path.display().to_string(),
            text.lines().filter(|line| !line.trim().starts_with("//")).collect(),
        )],
        Err(_) => sources(&path),
    };
    fs::read_dir(folder).unwrap().flat_map(|entry| read(entry.unwrap().path())).collect()
}

/// The first name of each path that begins with `crate::`, those in `crate::{…}` too.
fn imports(code: &str) -> Vec<String> {
    let first_name =
        |path: &str| path.trim().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect::<String>();
    let of_one = |rest: &str| {
        let (mut names, mut depth) = (vec![first_name(rest)], 0);
        for (at, c) in rest.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (depth, c) {
                (..=0, _) => break,
                (1, '{' | ',') => names.push(first_name(&rest[at + 1..])),
                _ => {}
            }
        }
        names
    };
    code.split("crate::").skip(1).flat_map(of_one).filter(|name| !name.is_empty()).collect()
}

#[test]
fn a_module_imports_only_those_before_it() {
    assert_eq!(imports("use crate::{a::{B, c}, d::E}; crate::f::g()"), ["a", "d", "f"]);
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    assert_eq!(
        fs::read_dir(&root).unwrap().filter(|entry| entry.as_ref().unwrap().path().is_dir()).count(),
        LAYERS.len()
    );
    for (place, layer) in LAYERS.into_iter().enumerate() {
        for (file, code) in sources(&root.join(layer)) {
            for import in imports(&code) {
                assert!(LAYERS[..=place].contains(&import.as_str()), "{file} imports crate::{import}");
            }
            let impure = ["tokio", "Client", "Timestamp::now", "Instant::now", "std::fs"]
                .into_iter()
                .find(|word| code.contains(word));
            assert!(place >= PURE || impure.is_none(), "{file} uses {impure:?}");
        }
    }
}
