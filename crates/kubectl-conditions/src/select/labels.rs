//! kubectl's label selectors, for objects that no API server filters for us.

use std::str::FromStr;

use anyhow::{Error, Result, anyhow};
use kube::core::{Expression, Selector, SelectorExt};

pub(crate) struct LabelSelector(Selector);

impl LabelSelector {
    pub(crate) fn matches<'a>(&self, labels: impl Iterator<Item = (&'a str, &'a str)>) -> bool {
        self.0.matches(&labels.map(|(key, value)| (key.to_owned(), value.to_owned())).collect())
    }
}

impl FromStr for LabelSelector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut in_set = false;
        let terms = text.split(|c| {
            in_set = (in_set || c == '(') && c != ')';
            c == ',' && !in_set
        });
        let selector = terms.map(|term| expression(term.trim())).collect::<Option<_>>();
        selector.map(Self).ok_or_else(|| {
            anyhow!("can't read the selector \"{text}\": write terms such as app=web, app!=web, app, !app or 'app in (a,b)'")
        })
    }
}

fn expression(term: &str) -> Option<Expression> {
    let value = |text: &str| {
        let text = text.trim();
        text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c)).then(|| text.to_owned())
    };
    let key = |text: &str| value(text).filter(|key| !key.is_empty());

    if let Some((head, set)) = term.split_once('(') {
        let set = set.strip_suffix(')')?.split(',').map(value).collect::<Option<_>>()?;
        return match head.trim_end().rsplit_once(' ')? {
            (name, "in") => Some(Expression::In(key(name)?, set)),
            (name, "notin") => Some(Expression::NotIn(key(name)?, set)),
            _ => None,
        };
    }
    Some(if let Some((name, unwanted)) = term.split_once("!=") {
        Expression::NotEqual(key(name)?, value(unwanted)?)
    } else if let Some((name, wanted)) = term.split_once("==").or_else(|| term.split_once('=')) {
        Expression::Equal(key(name)?, value(wanted)?)
    } else if let Some(name) = term.strip_prefix('!') {
        Expression::DoesNotExist(key(name)?)
    } else {
        Expression::Exists(key(term)?)
    })
}
