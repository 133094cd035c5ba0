//! Reading one of XML's and HTML's entities.

use super::rewrite::{Escape, Meaning, number, until};
use std::{collections::HashMap, sync::LazyLock};

/// The names of consecutive characters, from the one given. A `-` has none, and a `/` divides synonyms.
const NAMES: [(char, &str); 13] = [
    ('\t', "Tab NewLine"),
    ('!', "excl quot num dollar percnt amp apos lpar rpar ast plus comma - period sol"),
    (':', "colon semi lt equals gt quest commat"),
    ('[', "lbrack/lsqb bsol rbrack/rsqb Hat lowbar grave"),
    ('{', "lbrace/lcub vert/verbar rbrace/rcub"),
    ('\u{a0}', "nbsp iexcl cent pound curren yen brvbar sect uml copy ordf laquo not shy reg macr"),
    ('°', "deg plusmn sup2 sup3 acute micro para middot cedil sup1 ordm raquo frac14 frac12 frac34 iquest"),
    (
        'À',
        "Agrave Aacute Acirc Atilde Auml Aring AElig Ccedil Egrave Eacute Ecirc Euml Igrave Iacute Icirc Iuml",
    ),
    (
        'Ð',
        "ETH Ntilde Ograve Oacute Ocirc Otilde Ouml times Oslash Ugrave Uacute Ucirc Uuml Yacute THORN szlig",
    ),
    (
        'à',
        "agrave aacute acirc atilde auml aring aelig ccedil egrave eacute ecirc euml igrave iacute icirc iuml",
    ),
    (
        'ð',
        "eth ntilde ograve oacute ocirc otilde ouml divide oslash ugrave uacute ucirc uuml yacute thorn yuml",
    ),
    ('–', "ndash mdash - - - lsquo rsquo sbquo - ldquo rdquo bdquo - dagger Dagger bull - - - hellip"),
    ('€', "euro"),
];

static BY_NAME: LazyLock<HashMap<&[u8], char>> = LazyLock::new(|| {
    let characters = NAMES.iter().flat_map(|(first, names)| names.split(' ').zip(*first..));
    let named = characters.filter(|(names, _)| *names != "-");
    named.flat_map(|(names, c)| names.split('/').map(move |name| (name.as_bytes(), c))).collect()
});

/// `text` starts with an ampersand.
pub(super) fn entity(text: &[u8]) -> Option<Escape> {
    let name = until(&text[1..], b';')?;
    let c = match name {
        [b'#', b'x' | b'X', digits @ ..] => char::from_u32(number(digits, 16)?)?,
        [b'#', digits @ ..] => char::from_u32(number(digits, 10)?)?,
        _ => *BY_NAME.get(name)?,
    };
    Some((Meaning::Char(c), name.len() + 2))
}
