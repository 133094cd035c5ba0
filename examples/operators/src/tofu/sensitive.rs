//! What to tell the redactor: the secrets in a configuration or a state. No I/O.

use serde_json::Value;

/// A name with one of these in it, case and separators aside, holds a secret.
const SECRET_NAMES: [&str; 8] =
    ["password", "passwd", "passphrase", "secret", "token", "apikey", "accesskey", "privatekey"];
/// These count only as a word of their own.
const SECRET_WORDS: [&str; 3] = ["pass", "pw", "pwd"];
/// A shorter value gives little away, and hiding it would garble the words around it.
const MIN_SECRET: usize = 4;
const QUOTES: [char; 2] = ['"', '\''];

/// The secrets in a configuration or a state.
pub(super) fn in_document(document: &Value) -> Vec<String> {
    let mut found = Vec::new();
    walk(document, false, &mut found);
    let is_reference = |text: &str| text.starts_with("${") && text.ends_with('}');
    found.retain(|text| text.len() >= MIN_SECRET && !is_reference(text));
    found
}

fn walk(value: &Value, secret: bool, found: &mut Vec<String>) {
    match value {
        Value::String(text) if secret => found.push(text.clone()),
        Value::String(text) => in_text(text, found),
        Value::Number(number) if secret => found.push(number.to_string()),
        Value::Array(items) => items.iter().for_each(|item| walk(item, secret, found)),
        Value::Object(fields) => {
            let marked = secret || value["sensitive"] == true;
            for (key, field) in fields.iter().filter(|(key, _)| *key != "type") {
                // A block named `password` has a description and commands too, which are no secrets.
                if marked && ["default", "value", "input"].contains(&key.as_str()) {
                    leaves(field, found);
                } else {
                    let is_odd_default =
                        key == "default" && field.as_str().is_some_and(|text| symbols(text) >= 2);
                    walk(field, is_secret_name(key) || is_odd_default, found);
                }
            }
        }
        _ => {}
    }
}

fn leaves(value: &Value, found: &mut Vec<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| leaves(item, found)),
        Value::Object(fields) => fields.values().for_each(|field| leaves(field, found)),
        leaf => walk(leaf, true, found),
    }
}

fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let joined = name.replace(['_', '-'], "");
    SECRET_NAMES.iter().any(|known| joined.contains(known))
        || name.split(['_', '-']).any(|word| SECRET_WORDS.contains(&word))
}

/// Reads any text as a command line: as a shell would, and as it is written, since its quoting may be wrong.
fn in_text(text: &str, found: &mut Vec<String>) {
    let written = text.split_whitespace().map(str::to_owned).collect();
    for words in shlex::split(text).into_iter().chain([written]) {
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        let assigned = words.iter().filter_map(|word| {
            let (name, value) = word.split_once('=')?;
            is_secret_name(name).then_some(value)
        });
        let flagged = words.windows(2).filter_map(|pair| {
            let is_flag = pair[0].starts_with('-') && !pair[0].contains('=');
            (is_flag && is_secret_name(pair[0]) && !pair[1].starts_with('-')).then_some(pair[1])
        });
        let odd = words
            .iter()
            .flat_map(|word| word.split_whitespace())
            .flat_map(with_its_parts)
            .filter(|word| looks_like_password(word));
        found.extend(assigned.chain(flagged).chain(odd).map(|word| bare(word).to_owned()));
    }
}

/// A password may be glued to a flag, as in `-pWORD`, or stand in `user:WORD@host`.
fn with_its_parts(word: &str) -> impl Iterator<Item = &str> {
    word.split(['=', ':', '@']).chain(word.strip_prefix("-p")).chain([word])
}

/// How many kinds there are in `text`, of the symbols that words and paths don't have.
fn symbols(text: &str) -> usize {
    "\"'\\&!#%^*".chars().filter(|symbol| text.contains(*symbol)).count()
}

fn bare(word: &str) -> &str {
    word.trim_end_matches([';', ',']).trim_matches(QUOTES)
}

/// Letters around two kinds of symbol, or with digits around one.
fn looks_like_password(word: &str) -> bool {
    let word = bare(word).trim_end_matches("\\n");
    let inside = word.trim_matches(|c: char| !c.is_alphanumeric());

    word.len() >= 8
        && !word.contains("${")
        && word.contains(char::is_alphabetic)
        && symbols(inside) + usize::from(word.contains(char::is_numeric)) >= 2
}

#[cfg(test)]
mod tests {
    use super::*;
    use kube_conditions::Redactor;
    use serde_json::json;

    fn redacted(config: &Value, text: &str) -> String {
        let mut redactor = Redactor::new().without_patterns();
        in_document(config).iter().for_each(|secret| redactor.add(secret));
        redactor.message(text)
    }

    #[test]
    fn a_plain_password_is_found_by_its_place() {
        for config in [
            json!({"input": {"masterPassword": "swordfish"}}),
            json!({"variable": {"db_pass": {"type": "string", "default": "swordfish"}}}),
            json!({"variable": {"login": [{"sensitive": true, "default": {"admin": "swordfish"}}]}}),
            json!({"command": "login --password 'swordfish'; exit 1"}),
            json!({"command": "PGPASSWORD=\"swordfish\" psql"}),
        ] {
            assert_eq!(redacted(&config, "bad string swordfish"), "bad string [redacted]", "{config}");
        }
    }

    #[test]
    fn an_odd_password_is_found_anywhere_and_in_pieces() {
        let password = r#"Kilo"Lima\nMike&Oscar"#;
        let configs = [
            json!({"command": format!("login admin {password}")}),
            json!({"command": format!("mysql -p{password}")}),
            json!({"command": format!("psql postgres://${{var.user}}:{password}@db/orders")}),
            json!({"variable": {"x": {"default": password.replace('&', " & ")}}}),
        ];
        for echoed in ["KiloLimanMike", "Kilo\"Lima\nMike&Oscar", "sh: 1: Oscar: not found"] {
            let shown = configs
                .each_ref()
                .map(|config| redacted(config, &format!("exit status 1: {echoed}")))
                .join("\n");
            assert!(["Kilo", "Lima", "Mike", "Oscar"].iter().all(|piece| !shown.contains(piece)), "{shown}");
        }
    }

    #[test]
    fn the_words_of_an_error_are_no_secrets() {
        let command = r#"printf "can't find Group404\n" >&2; login --password='${var.password}' && exit 1"#;
        let config = json!({"db_password": {"command": command, "input": "${var.password}"}});
        let error = "can't find Group404 for var.password: exit status 1";
        assert_eq!(redacted(&config, error), error);
    }
}
