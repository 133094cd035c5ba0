//! The exported checks, run as Argo CD and Flux run them.

use std::sync::Arc;

use mlua::{IntoLua, Lua, LuaOptions, StdLib, Table};
use serde_json::Value;

use crate::support::*;

pub(crate) struct Checks {
    lua: Lua,
    script: String,
    /// The output of `export flux`.
    rules: String,
    cel: Arc<cel::Env>,
    /// Each expression with its verdict, in Flux's order.
    expressions: Vec<(cel::Program, &'static str)>,
}

impl Checks {
    pub(crate) async fn export(crd: &Value) -> Self {
        let export = async |words| {
            serde_saphyr::from_str::<Value>(&local(words, crd.to_string()).await.exits(0).stdout).unwrap()
        };
        let (group, kind) =
            (crd["spec"]["group"].as_str().unwrap(), crd["spec"]["names"]["kind"].as_str().unwrap());
        let script = export("export argocd").await["data"]
            [format!("resource.customizations.health.{group}_{kind}")]
        .take();
        let entry = export("export flux").await["healthCheckExprs"][0].take();
        assert_eq!((&entry["apiVersion"], &entry["kind"]), (&format!("{group}/v1").into(), &kind.into()));

        let lua = Lua::new_with(StdLib::TABLE, LuaOptions::new()).unwrap();
        assert!(
            lua.load("return _VERSION == 'Lua 5.1' and string == nil and math == nil")
                .eval::<bool>()
                .unwrap()
        );
        let cel = Arc::new(cel::Env::stdlib());
        let compile = |(field, verdict)| (cel.compile(entry[field].as_str().unwrap()).unwrap(), verdict);
        let expressions =
            [("inProgress", "InProgress"), ("failed", "Failed"), ("current", "Current")].map(compile).into();
        let rules = local("export flux", crd.to_string()).await.stdout;
        Self { lua, rules, script: script.as_str().unwrap().to_owned(), cel, expressions }
    }

    /// Argo CD's status and message.
    pub(crate) fn argocd(&self, object: &Value) -> (String, Option<String>) {
        self.lua.globals().set("obj", to_lua(&self.lua, object)).unwrap();
        let result: Table = self.lua.load(&self.script).eval().unwrap();
        (result.get("status").unwrap(), result.get("message").unwrap())
    }

    pub(crate) fn flux(&self, object: &Value) -> &'static str {
        let mut context = cel::Context::with_env(self.cel.clone());
        for (key, value) in object.as_object().unwrap() {
            context.add_variable_from_value(key.as_str(), to_cel(value));
        }
        let holds = |program: &cel::Program| match program.execute(&context) {
            Ok(cel::Value::Bool(holds)) => holds,
            other => panic!("{other:?} for {object}"),
        };
        self.expressions
            .iter()
            .find(|(program, _)| holds(program))
            .map_or("InProgress", |(_, verdict)| verdict)
    }

    /// Asserts that both agree with `get` on each version, and returns the healths that `get` gave.
    pub(crate) async fn assert_agree_with_get(&self, crd: &Value, versions: &[Value]) -> Vec<String> {
        let healths = local("get -o jsonl", lines([crd].into_iter().chain(versions)))
            .await
            .exits(0)
            .column("health")
            .split_off(1);
        assert_eq!(healths.len(), versions.len());
        // `--rules` refuses a kind that no cluster would accept.
        if crd["spec"]["names"]["kind"].as_str().unwrap().chars().all(char::is_alphanumeric) {
            self.assert_rules_give(&healths, versions).await;
        }
        for (version, health) in versions.iter().zip(&healths) {
            let expected = match health.as_str() {
                "Healthy" => ("Healthy", "Current"),
                "Failed" => ("Degraded", "Failed"),
                "Degraded" => ("Degraded", "InProgress"),
                "Suspended" => ("Suspended", "InProgress"),
                "Progressing" | "Terminating" => ("Progressing", "InProgress"),
                other => panic!("{other}: {version}"),
            };
            assert_eq!(
                (self.argocd(version).0.as_str(), self.flux(version)),
                expected,
                "{health}: {version}"
            );
        }
        healths
    }

    /// Given to `--rules`, the export for Flux can tell all but Degraded and Suspended from Progressing.
    async fn assert_rules_give(&self, healths: &[String], versions: &[Value]) {
        let files = folder(&[("flux.yaml", &self.rules)]);
        let ran =
            local(&format!("get -o jsonl --rules {}/flux.yaml", files.path().display()), lines(versions))
                .await;
        let coarse =
            |health: &String| health.replace("Degraded", "Progressing").replace("Suspended", "Progressing");
        assert_eq!(ran.column("health"), healths.iter().map(coarse).collect::<Vec<_>>());
        assert!(!ran.stdout.contains("RuleError"), "{}", ran.stdout);
    }
}

fn to_lua(lua: &Lua, value: &Value) -> mlua::Value {
    match value {
        Value::Null => Ok(mlua::Nil),
        Value::Bool(flag) => flag.into_lua(lua),
        Value::Number(number) => number.as_f64().into_lua(lua),
        Value::String(text) => text.as_str().into_lua(lua),
        Value::Array(items) => {
            lua.create_sequence_from(items.iter().map(|item| to_lua(lua, item))).map(mlua::Value::Table)
        }
        Value::Object(members) => lua
            .create_table_from(members.iter().map(|(key, value)| (key.as_str(), to_lua(lua, value))))
            .map(mlua::Value::Table),
    }
    .unwrap()
}

/// Go reads a whole number as a signed integer, where serde would make it unsigned.
fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Number(number) if number.is_i64() => number.as_i64().unwrap().into(),
        Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(members) => members
            .iter()
            .map(|(key, value)| (key.clone(), to_cel(value)))
            .collect::<std::collections::HashMap<_, _>>()
            .into(),
        other => cel::to_value(other).unwrap(),
    }
}
