//! The decoders, each of which undoes one layer of one family of encodings.
//!
//! They are lenient: they get a whole message, of which only some part is encoded, and none can fail.

mod digits;
mod entities;
mod escapes;
mod normalize;
mod rewrite;

use escapes::Dialect;
use memchr::{memchr, memchr_iter, memchr2};
pub(super) use rewrite::Sink;
use rewrite::rewrite;

#[derive(Clone, Copy)]
pub(super) enum Decoder {
    /// `\"`, `\u00e9`, `\xc3`, `\303`: JSON, and the literals of C, Go, Python and shells.
    Backslashes,
    /// The same, but for two escapes that mean something else in Rust and YAML.
    YamlBackslashes,
    /// `%2F`.
    Percent,
    /// The same, with `+` for a space. Normalizing sees to that, unless it indents a line of another encoding.
    Form,
    /// `&amp;`, `&#39;`.
    Entities,
    /// With either alphabet.
    Base64,
    /// `68756e`.
    Hex,
    /// `[104, 117, 110]`, which is how Go and Rust print bytes.
    DecimalList,
    /// `68:75:6e`, `{0x68, 0x75, 0x6e}`.
    HexList,
    /// Evens out quotes, spaces and the like. It loses information, so it comes last and secrets get it too.
    Normalize,
}

impl Decoder {
    /// Those whose output may be decoded further.
    pub(super) const LAYERS: [Self; 9] = [
        Self::Backslashes,
        Self::YamlBackslashes,
        Self::Percent,
        Self::Form,
        Self::Entities,
        Self::Base64,
        Self::Hex,
        Self::DecimalList,
        Self::HexList,
    ];

    /// Whether its output is only what runs of digits stand for, without the text around them.
    pub(super) fn reads_digits(self) -> bool {
        matches!(self, Self::Base64 | Self::Hex | Self::DecimalList | Self::HexList)
    }

    /// The decoded text. `None`: there is nothing to undo, or it gives less than `shortest` bytes.
    pub(super) fn view(self, text: &[u8], shortest: usize) -> Option<Vec<u8>> {
        let mut view = Vec::new();
        self.decode(text, shortest, &mut view);
        (view.len() >= shortest.max(1)).then_some(view)
    }

    /// Gives `sink` nothing if there is nothing to undo. Digits for less than `shortest` bytes are passed over.
    pub(super) fn decode(self, text: &[u8], shortest: usize, sink: &mut impl Sink) {
        let after = |mark| move |rest: &[u8]| memchr(mark, rest);
        let has = |escape: &[u8]| memchr_iter(escape[0], text).any(|at| text[at..].starts_with(escape));
        match self {
            Self::Backslashes => rewrite(text, after(b'\\'), |at| escapes::backslash(at, Dialect::C), sink),
            Self::YamlBackslashes if has(br"\0") || has(br"\_") => {
                rewrite(text, after(b'\\'), |at| escapes::backslash(at, Dialect::Yaml), sink);
            }
            Self::Percent => rewrite(text, after(b'%'), escapes::percent, sink),
            Self::Form if has(b"%0A+") || has(b"%0a+") => {
                rewrite(text, |rest| memchr2(b'%', b'+', rest), escapes::form, sink);
            }
            // They would find no more than `Backslashes` and `Percent` do.
            Self::YamlBackslashes | Self::Form => {}
            Self::Entities => rewrite(text, after(b'&'), entities::entity, sink),
            Self::Base64 => digits::runs::<6>(text, &digits::BASE64, shortest, sink),
            Self::Hex => digits::runs::<4>(text, &digits::HEX, shortest, sink),
            Self::DecimalList => digits::lists(text, 10, shortest, sink),
            Self::HexList => digits::lists(text, 16, shortest, sink),
            Self::Normalize => rewrite(text, normalize::next_uneven, normalize::even_out, sink),
        }
    }
}
