//! One CEL expression, with the language that Flux offers and a limit on its time.

use std::{
    cell::Cell,
    collections::{BTreeMap, HashMap},
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, bail};
use cel::{
    Context, Env, ExecutionError, IdedExpr, Value,
    common::{
        ast::{CallExpr, EntryExpr, Expr, LiteralValue},
        types::BOOL_TYPE,
    },
};
use serde_json::value::RawValue;
use unicode_normalization::UnicodeNormalization;

use super::flux;

/// For all the expressions of a rule on one object. Argo CD gives its scripts as long.
const TIME_LIMIT: Duration = Duration::from_secs(1);
const MAX_SOURCE_BYTES: usize = 16 * 1024;
/// Each level of brackets takes a great deal of the parser's stack.
const MAX_DEPTH: u16 = 32;
/// A function that no source can name. It passes its argument on, until the time is up.
const CHECK_TIME: &str = "@check_time";

thread_local! {
    /// The `cel` crate's functions are plain pointers that capture nothing, so they read the deadline from here.
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
}

static LANGUAGE: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut language = Env::stdlib();
    let declared = [
        flux::declare(&mut language),
        language.add_overload(CHECK_TIME, "check_time", vec![BOOL_TYPE], |mut arguments| {
            check_time()?;
            arguments.pop().ok_or(ExecutionError::MissingArgumentOrTarget)
        }),
    ];
    debug_assert!(declared.iter().all(Result::is_ok), "{declared:?}");
    Arc::new(language)
});

fn is_late() -> bool {
    DEADLINE.get().is_some_and(|deadline| Instant::now() > deadline)
}

pub(super) fn check_time() -> Result<(), ExecutionError> {
    if is_late() { Err(ExecutionError::function_error(CHECK_TIME, "the time is up")) } else { Ok(()) }
}

pub(super) struct Expression(IdedExpr);

impl Expression {
    pub(super) fn compile(source: &str) -> Result<Self> {
        if source.len() > MAX_SOURCE_BYTES {
            bail!("it is longer than the limit of {} KiB", MAX_SOURCE_BYTES / 1024);
        }
        // Some editors save an accent apart from its letter, and CEL compares strings code point by code point.
        let source: String = source.nfc().collect();
        let mut tree = LANGUAGE.parser().max_recursion_depth(MAX_DEPTH).parse(&source).map_err(
            |failure| match failure.errors.first() {
                Some(error) => anyhow!("line {}, column {}: {}", error.pos.0, error.pos.1, error.msg),
                None => anyhow!("it is not CEL"),
            },
        )?;
        rewrite(&mut tree, flux::adapt);
        rewrite(&mut tree, limit_loop);
        Ok(Self(tree))
    }

    /// The names that it reads.
    pub(super) fn variables(&self) -> Vec<String> {
        self.0.references().variables().into_iter().map(str::to_owned).collect()
    }
}

/// Changes each node of a tree, the inner ones first.
fn rewrite(tree: &mut IdedExpr, change: fn(&mut IdedExpr)) {
    fn of_entry(entry: &mut EntryExpr) -> Vec<&mut IdedExpr> {
        match entry {
            EntryExpr::StructField(field) => vec![&mut field.value],
            EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
        }
    }
    let children: Vec<&mut IdedExpr> = match &mut tree.expr {
        Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(),
        Expr::Select(select) => vec![&mut select.operand],
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => map.entries.iter_mut().flat_map(|entry| of_entry(&mut entry.expr)).collect(),
        Expr::Struct(fields) => {
            fields.entries.iter_mut().flat_map(|entry| of_entry(&mut entry.expr)).collect()
        }
        Expr::Comprehension(loop_) => {
            vec![&mut loop_.iter_range, &mut loop_.accu_init, &mut loop_.loop_step, &mut loop_.result]
        }
        Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => Vec::new(),
    };
    children.into_iter().for_each(|child| rewrite(child, change));
    change(tree);
}

/// Makes each turn of a loop look at the clock. The crate has no limit of its own, and loops are the only way for
/// an expression to take more than a moment.
fn limit_loop(tree: &mut IdedExpr) {
    let Expr::Comprehension(loop_) = &mut tree.expr else { return };
    // `map` and `filter` are linear only in the very shape that their macros give them: a constant
    // condition, and a step of `@result + [item]` or `test ? @result + [item] : @result`.
    match (&loop_.loop_cond.expr, &mut loop_.loop_step.expr) {
        (Expr::Literal(_), Expr::Call(step)) if step.args.len() == 3 => wrap(CHECK_TIME, &mut step.args[0]),
        (Expr::Literal(_), Expr::Call(_)) => {
            let always = call(CHECK_TIME, vec![node(Expr::Literal(LiteralValue::Boolean(true.into())))]);
            let (step, unchanged) = (loop_.loop_step.clone(), node(Expr::Ident(loop_.accu_var.clone())));
            loop_.loop_step = call(cel::common::ast::operators::CONDITIONAL, vec![always, step, unchanged]);
        }
        _ => wrap(CHECK_TIME, &mut loop_.loop_cond),
    }
}

/// Makes a node the argument of a function.
pub(super) fn wrap(function: &str, node: &mut IdedExpr) {
    *node = call(function, vec![std::mem::take(node)]);
}

fn call(function: &str, args: Vec<IdedExpr>) -> IdedExpr {
    node(Expr::Call(CallExpr { func_name: function.to_owned(), target: None, args }))
}

fn node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}

/// An object's top-level fields as variables. The time limit runs from when it is made.
pub(super) struct Scope {
    context: Context<'static, 'static>,
    deadline: Instant,
}

impl Scope {
    /// Converts only the fields in `variables`, since a spec may be large.
    pub(super) fn new(json: &str, variables: &[String]) -> Result<Self> {
        let mut context = Context::with_env(LANGUAGE.clone());
        let fields: BTreeMap<String, &RawValue> = serde_json::from_str(json)?;
        for (name, text) in fields.into_iter().filter(|(name, _)| variables.contains(name)) {
            context.add_variable_from_value(name, to_cel(serde_json::from_str(text.get())?));
        }
        Ok(Self { context, deadline: Instant::now() + TIME_LIMIT })
    }

    pub(super) fn test(&self, expression: &Expression) -> Result<bool> {
        match self.evaluate(expression)? {
            Value::Bool(holds) => Ok(holds),
            other => bail!("it gives a value of type {}, not true or false", other.type_of()),
        }
    }

    pub(super) fn text(&self, expression: &Expression) -> Result<String> {
        match self.evaluate(expression)? {
            Value::String(text) => Ok(text.to_string()),
            Value::Null => Ok(String::new()),
            other => bail!("it gives a value of type {}, not a string", other.type_of()),
        }
    }

    fn evaluate(&self, expression: &Expression) -> Result<Value> {
        DEADLINE.set(Some(self.deadline));
        self.context.resolve(&expression.0).map_err(|error| match error {
            _ if is_late() => anyhow!("it takes longer than the limit of {TIME_LIMIT:?}"),
            ExecutionError::UndeclaredReference(name) => anyhow!("no such field or function: {name}"),
            // Some errors spell out whole operands.
            other => anyhow!("{}", console::truncate_str(&other.to_string(), 300, "…")),
        })
    }
}

/// Go reads a whole number as a signed integer, where the crate's own conversion would make it unsigned.
fn to_cel(json: serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => flag.into(),
        Json::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Value::Int),
        Json::String(text) => text.into(),
        Json::Array(items) => items.into_iter().map(to_cel).collect::<Vec<_>>().into(),
        Json::Object(members) => {
            members.into_iter().map(|(key, value)| (key, to_cel(value))).collect::<HashMap<_, _>>().into()
        }
    }
}
