//! The library's files import in one direction, and its lowest modules do no I/O.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

const LAYERS: [&str; 13] = [
    "redact",
    "model",
    "policy",
    "health",
    "lint",
    "metrics",
    "store",
    "writer",
    "cache",
    "children",
    "operations",
    "reporter",
    "operator",
];
const PURE: usize = 5;

type ModulePath = Vec<String>;

/// The code of each module under `folder`, without comments and unit tests.
fn modules(folder: &Path, parent: &[String]) -> BTreeMap<ModulePath, String> {
    let mut all = BTreeMap::new();
    for file in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = file.file_stem().unwrap().to_str().unwrap().to_owned();
        let path = if name == "mod" { parent.to_vec() } else { [parent, &[name]].concat() };
        if file.is_dir() {
            all.append(&mut modules(&file, &path));
        } else if file.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&file).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
            all.insert(
                path,
                code.filter(|line| !line.trim().starts_with("//")).collect::<Vec<_>>().join("\n"),
            );
        }
    }
    all.retain(|path, _| !path.iter().any(|name| ["simulation", "tests", "lib"].contains(&name.as_str())));
    all
}

/// The paths of a use tree such as `a::{b, c::{D, E}}`.
fn flatten(tree: &str) -> Vec<ModulePath> {
    let (mut paths, mut prefixes, mut path) = (Vec::new(), Vec::new(), ModulePath::new());
    let spaced = tree.replace("::", " ").replace('{', " { ").replace('}', " , } ").replace(',', " , ") + " ,";
    for word in spaced.split_whitespace() {
        let prefix: ModulePath = prefixes.last().cloned().unwrap_or_default();
        match word {
            "{" => prefixes.push(path.clone()),
            "," if path.len() > prefix.len() => paths.push(std::mem::replace(&mut path, prefix)),
            "," => {}
            "}" => {
                prefixes.pop();
                path = prefixes.last().cloned().unwrap_or_default();
            }
            name => path.push(name.to_owned()),
        }
    }
    paths
}

/// What a module imports from this crate, each as a whole path and with whether it is re-exported.
fn imports(module: &[String], all: &BTreeMap<ModulePath, String>) -> Vec<(ModulePath, bool)> {
    let statements = all[module]
        .split(';')
        .filter_map(|it| it.split_once("use ").filter(|(before, _)| !before.contains('{')));
    let of_statement = |(before, tree): (&str, &str)| {
        let resolve = |path: ModulePath| {
            let ups = path.iter().take_while(|name| *name == "super").count();
            match path[0].as_str() {
                "crate" => Some(path[1..].to_vec()),
                _ if ups > 0 || all.contains_key(&[module, &path[..1]].concat()) => {
                    Some([&module[..module.len() - ups], &path[ups..]].concat())
                }
                _ => None,
            }
        };
        Vec::from_iter(
            flatten(tree).into_iter().filter_map(resolve).map(|path| (path, before.contains("pub"))),
        )
    };
    statements.flat_map(of_statement).collect()
}

/// The module that defines what `path` names.
fn definer(path: &[String], all: &BTreeMap<ModulePath, String>) -> ModulePath {
    let depth = (0..=path.len()).rfind(|depth| all.contains_key(&path[..*depth])).unwrap();
    let re_exports = imports(&path[..depth], all).into_iter().filter(|(_, is_re_export)| *is_re_export);
    match re_exports.map(|(origin, _)| origin).find(|origin| origin.last() == path.get(depth)) {
        Some(origin) => definer(&origin, all),
        None => path[..depth].to_vec(),
    }
}

fn library() -> BTreeMap<ModulePath, String> {
    modules(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[])
}

#[test]
fn a_layer_imports_only_those_below_it() {
    let all = library();
    let level = |path: &[String]| LAYERS.iter().position(|layer| *layer == path[0]).unwrap();
    for (module, code) in &all {
        for (import, _) in imports(module, &all) {
            assert!(level(&import) <= level(module), "{module:?} imports {import:?}");
        }
        let impure = ["tokio", "Client", "Timestamp::now", "Instant::now", "std::fs"]
            .into_iter()
            .find(|word| code.contains(word));
        assert!(level(module) >= PURE || impure.is_none(), "{module:?} uses {impure:?}");
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let all = library();
    let used_by = |module: &ModulePath| {
        let used = imports(module, &all).into_iter().filter(|(_, is_re_export)| !is_re_export);
        BTreeSet::from_iter(used.map(|(path, _)| definer(&path, &all)).filter(|other| other != module))
    };
    let mut left = BTreeMap::from_iter(all.keys().map(|module| (module.clone(), used_by(module))));
    assert!(
        left[&["children".to_owned(), "apply".into()][..]]
            .contains(&["cache".to_owned(), "state".into()][..])
    );
    // A file that imports none of the rest, or that none of the rest imports, is in no circle.
    while let Some(free) = left.keys().find(|module| {
        left[*module].iter().all(|used| !left.contains_key(used))
            || left.values().all(|used| !used.contains(*module))
    }) {
        left.remove(&free.clone());
    }
    let circles = left.iter().map(|(module, used)| {
        let used = Vec::from_iter(used.iter().filter(|it| left.contains_key(*it)).map(|it| it.join("/")));
        format!("{} imports {}\n", module.join("/"), used.join(", "))
    });
    assert!(left.is_empty(), "{}", String::from_iter(circles));
}
