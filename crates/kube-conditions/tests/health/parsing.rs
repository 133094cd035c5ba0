//! The scanner behind `ObjectView`, with serde_json as the judge.

use kube_conditions::health::ObjectView;
use serde::de::IgnoredAny;
use serde_json::Value;

const SAMPLE: &str = r#" {"kind": "Wid\u0067et", "metadata": {"n\u0061me": "é\"\\\/\b\f\n\r\t\ud83d\ude00 ! # and more",
    "labels": {"a\n": [true, false, null, -0, 1.5e+10, 20E-1, {}, [ ], "\u00e9 a longer text"]}},
    "status": {"conditions": [{"type": "Ready", "observedGeneration": -12, "status": true}]}}"#;

#[test]
fn escapes_are_undone_in_keys_and_values() {
    let (object, expected) =
        (ObjectView::parse(SAMPLE).unwrap(), serde_json::from_str::<Value>(SAMPLE).unwrap());
    assert_eq!(object.kind(), Some("Widget"));
    assert_eq!(object.name(), expected["metadata"]["name"].as_str());
    assert_eq!(object.json(), SAMPLE.trim());
}

#[test]
fn half_a_surrogate_pair_is_replaced_and_the_last_duplicate_key_counts() {
    let object = ObjectView::parse(r#"{"kind": "A", "kind": "\ud83d\u0041\ude00\ud83d"}"#).unwrap();
    assert_eq!(object.kind(), Some("\u{fffd}A\u{fffd}\u{fffd}"));
}

#[test]
fn every_proper_prefix_is_incomplete() {
    for end in 0..SAMPLE.len() {
        let error = ObjectView::parse_prefix(&SAMPLE.as_bytes()[..end]).unwrap_err();
        assert!(error.is_incomplete(), "{error} at {end}");
    }
    assert_eq!(ObjectView::parse_prefix(&[SAMPLE.as_bytes(), b",\xff"].concat()).unwrap().1, SAMPLE.len());
}

#[test]
fn damaged_text_is_accepted_exactly_where_serde_json_accepts_it() {
    const BYTES: &[u8] = b"\"\\{}[],:0-.eEu tn\n\x00\x1f\x20\x21\x23\x7f\x80\xa2\xdc\xff";
    let mut random = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..20_000 {
        let mut text = SAMPLE.as_bytes().to_vec();
        for _ in 0..random.usize(1..3) {
            let at = random.usize(2..text.len());
            text.splice(
                at..at + random.usize(..2),
                random.choice(BYTES).copied().filter(|_| random.u8(..4) > 0),
            );
        }
        let is_json =
            str::from_utf8(&text).is_ok_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok());
        assert_eq!(ObjectView::parse(&text).is_ok(), is_json, "{}", String::from_utf8_lossy(&text));
        accepted += usize::from(is_json);
    }
    assert!((2_000..18_000).contains(&accepted), "{accepted}");
}

#[test]
fn an_error_names_its_offset() {
    for (text, offset) in [("[1]", 0), (r#"{"a": [1 2]}"#, 9), (r#"{"a": "\x"}"#, 7), ("{} {}", 3)] {
        let error = ObjectView::parse(text).unwrap_err();
        assert_eq!((error.offset(), error.is_incomplete()), (offset, false), "{text}");
    }
}

#[test]
fn deep_nesting_is_refused_with_the_limit() {
    let nested = |depth| format!(r#"{{"spec":{}{}}}"#, "[".repeat(depth), "]".repeat(depth));
    assert!(ObjectView::parse(&nested(255)).is_ok());
    assert!(ObjectView::parse(&nested(1_000_000)).unwrap_err().to_string().contains("256 levels"));
}
