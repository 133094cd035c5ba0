//! A flat index over JSON text, and a cursor that reads it without ever failing.

mod error;
mod node;
mod scan;

use std::borrow::Cow;

pub use error::ParseError;
use error::Problem;
use k8s_openapi::jiff::Timestamp;
pub(crate) use node::Type;
use node::{Node, Span};
pub(crate) use scan::Plan;

/// Where a value is in its [`Document`].
#[derive(Clone, Copy, Default)]
pub(crate) struct Place {
    start: u32,
    end: u32,
}

/// The text of one JSON object, with its index.
#[derive(Clone)]
pub(crate) struct Document<'a> {
    source: Cow<'a, str>,
    unescaped: String,
    nodes: Vec<Node>,
}

impl<'a> Document<'a> {
    /// Reads the object at the start of `bytes`, and says how many bytes that took.
    pub(crate) fn parse_prefix(bytes: &'a [u8], plan: Plan) -> Result<(Self, usize), ParseError> {
        let scan::Scanned { nodes, unescaped, end } = scan::object(bytes, plan)?;
        let source = std::str::from_utf8(&bytes[..end])
            .map_err(|error| ParseError::new(error.valid_up_to(), Problem::NotUtf8))?;
        Ok((Self { source: Cow::Borrowed(source), unescaped, nodes }, end))
    }

    pub(crate) fn parse(bytes: &'a [u8], plan: Plan) -> Result<Self, ParseError> {
        let (document, end) = Self::parse_prefix(bytes, plan)?;
        match bytes[end..].iter().position(|byte| !b" \n\r\t".contains(byte)) {
            None => Ok(document),
            Some(gap) => Err(ParseError::new(end + gap, Problem::Trailing)),
        }
    }

    /// A document in which everything is absent.
    pub(crate) fn empty() -> Self {
        Self { source: Cow::Borrowed(""), unescaped: String::new(), nodes: Vec::new() }
    }

    pub(crate) fn into_owned(self) -> Document<'static> {
        Document {
            source: Cow::Owned(self.source.into_owned()),
            unescaped: self.unescaped,
            nodes: self.nodes,
        }
    }

    #[inline]
    pub(crate) fn root(&self) -> Json<'_> {
        Json { document: self, nodes: &self.nodes }
    }

    /// Where the members of the root with these keys are, so that each is searched for only once.
    pub(crate) fn locate<const N: usize>(&self, keys: [&str; N]) -> [Place; N] {
        let (mut places, mut start) = ([Place::default(); N], 1);
        for member in self.root().members() {
            let end = start + member.nodes.len() as u32;
            if let Some(index) = keys.iter().position(|key| member.has_key(key)) {
                places[index] = Place { start, end };
            }
            start = end;
        }
        places
    }

    #[inline]
    pub(crate) fn at(&self, place: Place) -> Json<'_> {
        Json { document: self, nodes: &self.nodes[place.start as usize..place.end as usize] }
    }

    #[inline]
    fn text(&self, span: Span) -> &str {
        span.of::<str>(&self.source, &self.unescaped)
    }

    #[inline]
    fn bytes(&self, span: Span) -> &[u8] {
        span.of(self.source.as_bytes(), self.unescaped.as_bytes())
    }
}

/// A value in a [`Document`], or the absence of one. Reading the wrong type gives nothing.
///
/// An array or object that the [`Plan`] left out has its type and text, and looks empty.
#[derive(Clone, Copy)]
pub(crate) struct Json<'a> {
    document: &'a Document<'a>,
    nodes: &'a [Node],
}

impl<'a> Json<'a> {
    #[inline]
    pub(crate) fn type_(self) -> Type {
        self.nodes.first().map_or(Type::Absent, |node| node.type_)
    }

    /// Whether the value is absent or null.
    #[inline]
    pub(crate) fn is_nothing(self) -> bool {
        matches!(self.type_(), Type::Absent | Type::Null)
    }

    /// The member named `key`. Of duplicates the last counts, as in Go and serde_json.
    #[inline(always)]
    pub(crate) fn get(self, key: &str) -> Self {
        self.members().filter(|member| member.has_key(key)).last().unwrap_or(self.absent())
    }

    /// Several members, in one pass.
    #[inline(always)]
    pub(crate) fn pick<const N: usize>(self, keys: [&str; N]) -> [Self; N] {
        let mut found = [self.absent(); N];
        for member in self.members() {
            if let Some(index) = keys.iter().position(|key| member.has_key(key)) {
                found[index] = member;
            }
        }
        found
    }

    /// The value at a path of keys.
    pub(crate) fn at(self, path: &[&str]) -> Self {
        path.iter().fold(self, |value, key| value.get(key))
    }

    #[inline]
    pub(crate) fn absent(self) -> Self {
        Self { nodes: &[], ..self }
    }

    #[inline]
    pub(crate) fn members(self) -> Children<'a> {
        self.children(Type::Object)
    }

    #[inline]
    pub(crate) fn items(self) -> Children<'a> {
        self.children(Type::Array)
    }

    #[inline]
    fn children(self, of: Type) -> Children<'a> {
        let rest = if self.type_() == of { &self.nodes[1..] } else { &[] };
        Children { document: self.document, rest }
    }

    /// Scans an object's text again, and indexes this many levels of it. For what the first [`Plan`] left out.
    pub(crate) fn indexed(self, levels: u16) -> Document<'a> {
        Document::parse(self.text().as_bytes(), Plan::Levels(levels)).unwrap_or_else(|_| Document::empty())
    }

    /// The key of this value in its object.
    #[inline]
    pub(crate) fn key(self) -> &'a str {
        self.nodes.first().map_or("", |node| self.document.text(node.key))
    }

    // In line, a literal key is compared without a call.
    #[inline(always)]
    fn has_key(self, key: &str) -> bool {
        let span = self.nodes[0].key;
        span.len as usize == key.len() && self.document.bytes(span) == key.as_bytes()
    }

    /// A string's content, or the JSON text of any other value.
    #[inline]
    pub(crate) fn text(self) -> &'a str {
        self.nodes.first().map_or("", |node| self.document.text(node.text))
    }

    #[inline]
    pub(crate) fn as_str(self) -> Option<&'a str> {
        (self.type_() == Type::String).then(|| self.text())
    }

    /// The string, or an empty one.
    #[inline]
    pub(crate) fn str(self) -> &'a str {
        self.as_str().unwrap_or_default()
    }

    /// A whole number, also as `2.0` or `"2"`, which is how programs write it that have only floats or text.
    pub(crate) fn as_int(self) -> Option<i64> {
        /// Beyond this, a float can't hold every whole number.
        const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
        match self.type_() {
            Type::String => self.text().parse().ok(),
            Type::Number => self.as_int_literal().or_else(|| {
                let float: f64 = self.text().parse().ok()?;
                (float.fract() == 0.0 && float.abs() <= EXACT).then_some(float as i64)
            }),
            _ => None,
        }
    }

    /// What Go takes for an integer: a number with no fraction and no exponent that fits in 64 bits.
    pub(crate) fn as_int_literal(self) -> Option<i64> {
        if self.type_() == Type::Number { self.text().parse().ok() } else { None }
    }

    /// The integer, or zero, which Kubernetes leaves out.
    pub(crate) fn int(self) -> i64 {
        self.as_int().unwrap_or(0)
    }

    pub(crate) fn as_bool(self) -> Option<bool> {
        (self.type_() == Type::Bool).then(|| self.text() == "true")
    }

    pub(crate) fn is_true(self) -> bool {
        self.as_bool() == Some(true)
    }

    pub(crate) fn as_time(self) -> Option<Timestamp> {
        self.as_str()?.parse().ok()
    }
}

/// The members of an object, or the items of an array.
#[derive(Clone)]
pub(crate) struct Children<'a> {
    document: &'a Document<'a>,
    rest: &'a [Node],
}

impl<'a> Iterator for Children<'a> {
    type Item = Json<'a>;

    #[inline]
    fn next(&mut self) -> Option<Json<'a>> {
        let (nodes, rest) = self.rest.split_at_checked(self.rest.first()?.size as usize)?;
        self.rest = rest;
        Some(Json { document: self.document, nodes })
    }
}
