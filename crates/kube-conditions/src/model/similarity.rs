//! Telling a new failure from the same one with another request id.

use crate::redact::message::CUT_MARK;

/// The word after one of these is an id, whatever it looks like. `request id` counts as one word.
const ID_LABELS: [&str; 10] = [
    "requestid",
    "reqid",
    "traceid",
    "spanid",
    "correlationid",
    "hostid",
    "activityid",
    "trackingid",
    "id2",
    "pid",
];

/// A name such as `req-0aaa1111bbb` stands for one call. With any other prefix it is a resource's.
const CALL_PREFIXES: [&str; 14] = [
    "req",
    "request",
    "rid",
    "id",
    "op",
    "operation",
    "trace",
    "span",
    "tx",
    "txn",
    "call",
    "run",
    "task",
    "tmp",
];

/// Whether two failure messages differ in nothing but ids, times, durations and ephemeral ports.
pub(crate) fn eq_ignoring_ids(old: &str, new: &str) -> bool {
    if old == new {
        return true;
    }
    let (Some((old_head, old_tail)), Some((new_head, new_tail))) =
        (old.split_once(CUT_MARK), new.split_once(CUT_MARK))
    else {
        return stable_words(old) == stable_words(new);
    };
    // Noise of another length moves the cut, so the words next to it prove nothing.
    let agree = |a: &[&str], b: &[&str]| {
        a.iter().zip(b).take(a.len().min(b.len()).saturating_sub(3)).all(|(a, b)| a == b)
    };
    let backwards = |text| stable_words(text).into_iter().rev().collect::<Vec<_>>();
    agree(&stable_words(old_head), &stable_words(new_head))
        && agree(&backwards(old_tail), &backwards(new_tail))
}

/// The words of `text`, with `""` for each that is noise.
fn stable_words(text: &str) -> Vec<&str> {
    let mut words: Vec<&str> = Vec::new();
    let mut labelled = false;
    for chunk in text.split(|c: char| c.is_whitespace() || ",;\"'`()[]{}<>\\&|".contains(c)) {
        for word in split_chunk(chunk) {
            if std::mem::take(&mut labelled) {
                // An id in base64 has the characters that split a chunk.
                words.push("");
                break;
            }
            labelled = is_label(words.last().unwrap_or(&""), word);
            words.push(stable_part(word));
        }
    }
    words
}

/// Splits at `/`, `=`, and each `:` that isn't between digits, as in a time or before a port.
fn split_chunk(chunk: &str) -> impl Iterator<Item = &str> {
    let bytes = chunk.as_bytes();
    let digit_at = move |at: usize| bytes.get(at).is_some_and(u8::is_ascii_digit);
    let splits = move |at: &usize| match bytes.get(*at) {
        None | Some(b'/' | b'=') => true,
        Some(b':') => {
            let field = bytes[at + 1..].iter().take(6).take_while(|b| b.is_ascii_alphanumeric()).count();
            !(digit_at(at.wrapping_sub(1)) && digit_at(at + 1) && field < 6)
        }
        Some(_) => false,
    };
    (0..=bytes.len())
        .filter(splits)
        .scan(0, |start, end| Some(&chunk[std::mem::replace(start, end + 1)..end]))
        .filter(|word| !word.is_empty())
}

fn is_label(before: &str, word: &str) -> bool {
    let letters = |word: &str| word.to_ascii_lowercase().replace(['-', '_', '.'], "");
    let word = letters(word);
    let label = if word == "id" { letters(before) + "id" } else { word };
    ID_LABELS.iter().any(|known| if known.len() > 3 { label.ends_with(known) } else { label == *known })
}

/// `word` without an ephemeral port, or `""` if it is a time, a duration or a random id.
fn stable_part(word: &str) -> &str {
    let word = word.trim_end_matches(['.', '-']);
    let noisy = has_shape(word, b"0:00:00")
        || has_shape(word, b"0000-00-00")
        || is_duration(word)
        || (word.split(|c: char| !c.is_ascii_alphanumeric()).any(is_random) && !is_resource_id(word));
    match word.rsplit_once(':') {
        _ if noisy => "",
        Some((host, port)) if port.parse::<u16>().is_ok_and(|port| port >= 32768) => host,
        _ => word,
    }
}

/// Whether `shape` stands somewhere in `word`, with any digit for each `0`.
fn has_shape(word: &str, shape: &[u8]) -> bool {
    let fits = |(byte, want): (&u8, &u8)| if *want == b'0' { byte.is_ascii_digit() } else { byte == want };
    word.as_bytes().windows(shape.len()).any(|window| window.iter().zip(shape).all(fits))
}

/// Such as `subnet-0aaa1111bbb` or `tgw-attach-0123abcd`.
fn is_resource_id(word: &str) -> bool {
    let Some((prefix, id)) = word.rsplit_once('-') else { return false };
    let is_name = |part: &str| {
        !part.is_empty()
            && part.bytes().all(|b| b.is_ascii_lowercase())
            && !is_random(part)
            && !CALL_PREFIXES.contains(&part)
    };
    id.bytes().all(|b| b.is_ascii_hexdigit()) && prefix.split('-').all(is_name)
}

fn is_duration(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_digit())
        && word.ends_with('s')
        && word.chars().all(|c| c.is_ascii_digit() || ".hmnuµs".contains(c))
}

fn is_random(run: &str) -> bool {
    let run = run.strip_prefix("0x").filter(|address| address.len() > 8).unwrap_or(run);
    let digits = run.bytes().filter(u8::is_ascii_digit).count();
    let hex = run.bytes().all(|b| b.is_ascii_hexdigit());
    (hex && run.len() >= 8)
        || (run.len() >= 16 && digits >= 3)
        || (run.len() >= 10 && digits * 3 >= run.len() && !run.starts_with("0x"))
}

#[cfg(test)]
mod tests {
    use super::eq_ignoring_ids;
    use crate::redact::message::cut;

    #[test]
    fn ids_and_times_are_ignored() {
        for (old, new) in [
            ("AccessDenied, request id: 00c0ffee12345678", "AccessDenied, request id: 9184756102938475"),
            ("RequestID: abc, HostID: a/b+c=", "RequestID: xyz, HostID: qq+r/s/t="),
            ("denied (req-0aaa1111bbb)", "denied (req-0ccc2222ddd)"),
            (r#"{"requestId":"QWERTY"}"#, r#"{"requestId":"ASDFGH"}"#),
            (
                "op 3f2a9c1e-77aa-4b1c-9d3e-0a1b2c3d4e5f failed",
                "op deadbeef-1234-4abc-8def-abcdefabcdef failed",
            ),
            (
                "403 9f86d081884c\n2026-12-25T08:13:48.626362911Z boom",
                "403 a665a4592042\n2026-12-25T08:13:59.1Z boom",
            ),
            ("E1225 08:13:48.626362 gave up after 1.52s", "E1225 08:14:01.000001 gave up after 998ms"),
            ("read tcp 10.0.0.1:40312->10.0.0.2:443: reset", "read tcp 10.0.0.1:51877->10.0.0.2:443: reset"),
        ] {
            assert!(eq_ignoring_ids(old, new), "{old} | {new}");
        }
    }

    #[test]
    fn a_difference_in_substance_counts() {
        for (old, new) in [
            ("status code 403 9f86d081884c at 08:13:48.1", "status code 404 a665a4592042 at 08:13:49.2"),
            ("code:403:9f86d081884c", "code:404:9f86d081884c"),
            ("2 of 5 ready", "3 of 5 ready"),
            ("group default.mysql8 not found", "group default.mysql5 not found"),
            ("dial 10.0.0.2:443", "dial 10.0.0.2:8443"),
            ("error 0x80070005", "error 0x80070002"),
            ("denied", "denied twice"),
            ("subnet-0aaa1111bbb not found", "subnet-0ccc2222ddd not found"),
            ("The ID 'tgw-attach-0123abcd' is unknown", "The ID 'tgw-attach-4567abcd' is unknown"),
        ] {
            assert!(!eq_ignoring_ids(old, new), "{old} | {new}");
        }
    }

    #[test]
    fn noise_that_moves_the_cut_is_ignored() {
        let log =
            |time: &str, cause: &str| format!("{time} {} {cause} {time}", "lorem ipsum dolor ".repeat(100));
        let cut = |text: String| cut(&text, 300).into_owned();
        assert!(eq_ignoring_ids(&cut(log("08:13:48.1", "403")), &cut(log("08:13:48.123456789", "403"))));
        assert!(!eq_ignoring_ids(&cut(log("08:13:48.1", "403")), &cut(log("08:13:48.123456789", "404"))));
    }
}
