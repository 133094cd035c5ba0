//! kubectl's ways to name objects: `TYPE`, `TYPE/NAME`, `TYPE NAME…` and `TYPE,TYPE`.

use anyhow::{Result, bail};

/// Each type with a name, or with none for all its objects.
pub(super) fn parse(words: &[String]) -> Result<Vec<(&str, Option<&str>)>> {
    let Some((first, names)) = words.split_first() else { return Ok(Vec::new()) };
    let mut named = Vec::new();
    if words.iter().any(|word| word.contains('/')) {
        for word in words {
            match word.split_once('/') {
                Some((type_, name)) if !type_.contains(',') && !name.contains('/') => {
                    named.push((type_, Some(name)))
                }
                Some(_) => {
                    bail!("\"{word}\" is not TYPE/NAME: put spaces between objects, and give a file with -f")
                }
                None => bail!(
                    "\"{word}\" stands beside a TYPE/NAME: write either TYPE/NAME TYPE/NAME or TYPE NAME NAME"
                ),
            }
        }
    } else {
        for type_ in first.split(',').filter(|type_| !type_.is_empty()) {
            named.extend(names.iter().map(|name| (type_, Some(name.as_str()))));
            named.extend(names.is_empty().then_some((type_, None)));
        }
    }
    if named.is_empty() || named.iter().any(|(type_, name)| type_.is_empty() || *name == Some("")) {
        bail!("a type or a name is empty: write TYPE, TYPE/NAME or TYPE NAME");
    }
    Ok(named)
}
