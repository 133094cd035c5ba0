//! Any secret, under any three encodings.

use super::{
    encoders::{ENCODERS, Encoder, Parts},
    knowing,
};
use fastrand::Rng;

/// Beside letters and digits: what encoders escape, and what looks like an escape already.
const PIECES: &str =
    "\" ' \\ / + & < > % $ ` ; # = @ : - _ ! ( { ß é € ж 😀 '' \\\\ \\n \\u0041 \\x4 %41 %2 &amp; &#65;";
/// These stand only inside a secret. At its ends they give nothing away, and may stay.
const BLANKS: [&str; 10] = [" ", "  ", "\n", "\r\n", "\t", "\0", "\x0012", "\x1b", "\x07", "\u{a0}"];

fn any_secret(rng: &mut Rng) -> Vec<u8> {
    let pieces: Vec<_> = PIECES.split(' ').collect();
    let length = if rng.u8(..10) == 0 { rng.usize(40..100) } else { rng.usize(6..20) };
    let is_binary = rng.u8(..5) == 0;
    let mut secret = Vec::new();
    for index in 0..length {
        let is_inside = index > 0 && index + 1 < length;
        match rng.u8(..10) {
            0..3 => secret.extend(pieces[rng.usize(..pieces.len())].bytes()),
            3 if is_inside => secret.extend(BLANKS[rng.usize(..BLANKS.len())].bytes()),
            4..7 if is_binary => secret.push(rng.u8(if is_inside { 0 } else { 0x80 }..)),
            _ => secret.push(rng.alphanumeric() as u8),
        }
    }
    secret
}

/// Encodes `secret` with each of `stack` in turn, each time inside a longer text. Then checks that the
/// message has one mask, which covers all that came from the secret and leaves the words around it.
///
/// Returns false if the stack can't take this secret.
fn check(secret: &[u8], stack: &[(&str, Encoder)], rng: &mut Rng) -> bool {
    let mut parts: Parts = [Vec::new(), secret.to_vec(), Vec::new()];
    for (_, encoder) in stack {
        parts[0].splice(..0, ["", "u:", "id=", "user:", "{a b} "][rng.usize(..5)].bytes());
        parts[2].extend(["", "@", "@h", ", ok"][rng.usize(..4)].bytes());
        let Some(encoded) = encoder.encode(&parts) else { return false };
        parts = encoded;
    }
    let [before, encoded, after] = parts.map(|part| String::from_utf8(part).unwrap());
    let (before, after) = (format!("refused: {before}"), format!("{after} (status 400)"));
    let text = format!("{before}{encoded}{after}");
    let message = knowing(secret).whole(&text);

    let shown: Vec<_> = message.split("[redacted]").collect();
    let is_hidden = matches!(shown[..], [head, tail] if before.starts_with(head) && after.ends_with(tail));
    let keeps_the_rest = message.starts_with("refused: ") && message.ends_with(" (status 400)");
    let names: Vec<_> = stack.iter().map(|(name, _)| name).collect();
    assert!(is_hidden && keeps_the_rest, "{} in {names:?}\n{text}\n{message}", secret.escape_ascii());
    true
}

#[test]
fn no_pair_of_encodings_shows_a_secret() {
    let mut rng = Rng::with_seed(1);
    for inner in ENCODERS {
        for outer in ENCODERS {
            assert!(check("it's \"ß\"\\+/&%41?>é".as_bytes(), &[inner, outer], &mut rng));
        }
    }
}

#[test]
#[ignore = "takes a minute or two of CPU"]
fn no_triple_of_encodings_shows_a_long_secret() {
    let mut rng = Rng::with_seed(2);
    let secret = "it's \"ß\"\\+/&%41?>é\n\x0012 😀".repeat(3);
    for inner in ENCODERS {
        for middle in ENCODERS {
            for outer in ENCODERS {
                assert!(check(secret.as_bytes(), &[inner, middle, outer], &mut rng));
            }
        }
    }
}

/// `REDACTION_ROUNDS` makes it go on for longer.
#[test]
fn no_stack_of_up_to_three_encodings_shows_any_secret() {
    let rounds = std::env::var("REDACTION_ROUNDS").map_or(2000, |rounds| rounds.parse().unwrap());
    for seed in 0..rounds {
        let mut rng = Rng::with_seed(seed);
        let secret = any_secret(&mut rng);
        let height = [1, 2, 3, 3, 3][rng.usize(..5)];
        // Only some encoders take bytes that are no text.
        loop {
            let stack: Vec<_> = (0..height).map(|_| ENCODERS[rng.usize(..ENCODERS.len())]).collect();
            if check(&secret, &stack, &mut rng) {
                break;
            }
        }
    }
}
