//! What Flux's CEL, which is cel-go, has beyond the `cel` crate, and where the two differ.
//!
//! The crate's own functions can't be replaced. So where one differs, [`adapt`] passes its operand through a function
//! whose name no source can spell.

use cel::{
    DeclarationError, Env, ExecutionError, IdedExpr, Value,
    common::{
        ast::Expr,
        types::{CelBool, CelList, CelMap, CelOptional, CelString, CelTimestamp, DYN_TYPE, LIST_TYPE},
        value::{CowVal, Val},
    },
    extensions,
};

use super::expression::{check_time, wrap};

const AS_MAP: &str = "@as_map";
const IN_UTC: &str = "@in_utc";
const ASCII_CLASSES: &str = "@ascii_classes";
/// Go's classes are ASCII, and Rust's are Unicode. Each of these is valid inside another class too.
const CLASSES: [(char, &str); 8] = [
    ('w', "[[:word:]]"),
    ('W', "[[:^word:]]"),
    ('d', "[[:digit:]]"),
    ('D', "[[:^digit:]]"),
    ('s', r"[\t\n\f\r ]"),
    ('S', r"[^\t\n\f\r ]"),
    ('b', r"(?-u:\b)"),
    ('B', r"(?-u:\B)"),
];

type Arguments<'b, 'v> = Vec<CowVal<'b, 'v>>;
type Outcome<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

pub(super) fn declare(language: &mut Env) -> Result<(), DeclarationError> {
    language.add_extension(extensions::strings)?;
    language.add_extension(extensions::encoders)?;
    let lists = || vec![LIST_TYPE, LIST_TYPE];
    language.add_overload("sets.contains", "sets_contains", lists(), |sets| {
        set_test(&sets, |shared, _| shared.iter().all(|found| *found))
    })?;
    language.add_overload("sets.intersects", "sets_intersects", lists(), |sets| {
        set_test(&sets, |shared, _| shared.contains(&true))
    })?;
    language.add_overload("sets.equivalent", "sets_equivalent", lists(), |sets| {
        set_test(&sets, |one, other| one.iter().chain(other).all(|found| *found))
    })?;
    language.add_member_overload("first", "list_first", LIST_TYPE, vec![], |list| {
        Ok(optional(items(&list)?.first().map(Box::as_ref)))
    })?;
    language.add_member_overload("last", "list_last", LIST_TYPE, vec![], |list| {
        Ok(optional(items(&list)?.last().map(Box::as_ref)))
    })?;
    language.add_overload("optional.unwrap", "optional_unwrap", vec![LIST_TYPE], unwrap)?;
    language.add_member_overload("unwrapOpt", "optional_unwrap_opt", LIST_TYPE, vec![], unwrap)?;
    language.add_overload(AS_MAP, "as_map", vec![DYN_TYPE], as_map)?;
    language.add_overload(IN_UTC, "in_utc", vec![DYN_TYPE], in_utc)?;
    language.add_overload(ASCII_CLASSES, "ascii_classes", vec![DYN_TYPE], ascii_classes)
}

/// Makes one node of an expression mean what it does to Flux.
pub(super) fn adapt(node: &mut IdedExpr) {
    match &mut node.expr {
        // A plain `a.b.c` may be the name of a type, and must stay in one piece.
        Expr::Select(select) if select.test || !is_name(&select.operand) => wrap(AS_MAP, &mut select.operand),
        Expr::Call(call) => match (call.target.as_deref_mut(), call.args.last_mut()) {
            (_, Some(pattern)) if call.func_name == "matches" => wrap(ASCII_CLASSES, pattern),
            (Some(time), None) if call.func_name.starts_with("get") => wrap(IN_UTC, time),
            _ => {}
        },
        _ => {}
    }
}

fn is_name(node: &IdedExpr) -> bool {
    match &node.expr {
        Expr::Select(select) => is_name(&select.operand),
        other => matches!(other, Expr::Ident(_)),
    }
}

/// `test` is told which items of the second list are in the first, and which of the first are in the second.
fn set_test<'b, 'v>(sets: &[CowVal<'b, 'v>], test: fn(&[bool], &[bool]) -> bool) -> Outcome<'b, 'v> {
    let lists: Vec<_> = sets.iter().map(|set| Value::try_from(set.as_ref())).collect::<Result<_, _>>()?;
    let [Value::List(first), Value::List(second)] = &lists[..] else {
        return Err(ExecutionError::MissingArgumentOrTarget);
    };
    let found = |items: &[Value], among: &[Value]| -> Result<Vec<_>, ExecutionError> {
        items.iter().map(|item| check_time().map(|()| among.contains(item))).collect()
    };
    Ok(CowVal::owned(CelBool::from(test(&found(second, first)?, &found(first, second)?))))
}

/// The items of the first argument.
fn items<'a, 'v>(arguments: &'a [CowVal<'_, 'v>]) -> Result<&'a [Box<dyn Val + 'v>], ExecutionError> {
    let list = arguments.first().and_then(|list| list.downcast_ref::<CelList>());
    list.map(CelList::inner).ok_or(ExecutionError::MissingArgumentOrTarget)
}

fn optional<'b, 'v>(item: Option<&(dyn Val + 'v)>) -> CowVal<'b, 'v> {
    CowVal::owned(item.map_or_else(CelOptional::none, |item| CelOptional::of(item.clone_as_boxed())))
}

/// The values that a list of optionals holds.
fn unwrap<'b, 'v>(list: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    let mut values = Vec::new();
    for item in items(&list)? {
        let item = item.downcast_ref::<CelOptional>();
        let item =
            item.ok_or_else(|| ExecutionError::function_error("optional.unwrap", "an item is no optional"))?;
        values.extend(item.option().map(Val::clone_as_boxed));
    }
    Ok(CowVal::owned(CelList::from(values)))
}

/// To cel-go, null or any other plain value merely lacks each field.
fn as_map<'b, 'v>(mut arguments: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    let value = arguments.pop().ok_or(ExecutionError::MissingArgumentOrTarget)?;
    Ok(match value.downcast_ref::<CelOptional>().map(CelOptional::option) {
        Some(Some(inner)) if inner.as_indexer().is_none() => CowVal::owned(CelOptional::none()),
        None if value.as_indexer().is_none() => CowVal::owned(CelMap::default()),
        _ => value,
    })
}

/// The crate's `getHours()` and the like go by the offset that a time was written with.
fn in_utc<'b, 'v>(mut arguments: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    let value = arguments.pop().ok_or(ExecutionError::MissingArgumentOrTarget)?;
    let time = value.downcast_ref::<CelTimestamp>().map(|time| time.inner().to_utc().fixed_offset());
    Ok(time.map_or(value, |time| CowVal::owned(CelTimestamp::from(time))))
}

fn ascii_classes<'b, 'v>(mut arguments: Arguments<'b, 'v>) -> Outcome<'b, 'v> {
    let value = arguments.pop().ok_or(ExecutionError::MissingArgumentOrTarget)?;
    let Some(pattern) = value.downcast_ref::<CelString>() else { return Ok(value) };
    let (mut ascii, mut chars) = (String::new(), pattern.inner().chars());
    while let Some(c) = chars.next() {
        let escaped = if c == '\\' { chars.next() } else { None };
        match CLASSES.iter().find(|(letter, _)| escaped == Some(*letter)) {
            Some((_, class)) => ascii += class,
            None => ascii.extend([c].into_iter().chain(escaped)),
        }
    }
    Ok(CowVal::owned(CelString::from(ascii)))
}
