use serde_json::{Value, json};

use crate::support::*;

const TWO_MAPS: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: bé\n";

async fn read(input: impl AsRef<[u8]>) -> Ran {
    local("get -o jsonl", input).await
}

fn maps() -> [Value; 2] {
    [object("ConfigMap", "a"), object("ConfigMap", "bé")]
}

#[tokio::test]
async fn every_form_of_a_file_gives_the_same_objects() {
    let [a, b] = maps();
    let bare = r#"[{"metadata": {"name": "a"}}, {"metadata": {"name": "bé"}}]"#;
    let forms = [
        lines(&maps()),
        format!("{a:#}{b:#}"),
        format!("\u{feff}{a}\n\u{feff}{b}\n"),
        format!("[{a}, null, {b}]"),
        format!("{a}\n---\n{b}\n"),
        format!("// exported\n{a}\n  # next\n{b} // last"),
        format!("{a}\n---\n{b}").replace(',', ", # a comment\n "),
        "# indented\n  - {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}\n  - {apiVersion: v1, kind: ConfigMap, metadata: {name: bé}}".to_owned(),
        format!("# a comment\n{a}\n---\n{b}\n"),
        format!(r#"{{"kind": "List", "items": [{a}, {b}]}}"#),
        format!(r#"{{"apiVersion": "v1", "items": [{a}, {b}], "kind": "List", "metadata": {{}}}}"#),
        format!(r#"[{{"kind": "List", "items": [{a}, {{"kind": "List", "items": [{b}]}}]}}]"#),
        format!(r#"{{"kind": "ConfigMapList", "apiVersion": "v1", "items": {bare}}}"#),
        format!(r#"{{"items": {bare}, "apiVersion": "v1", "kind": "ConfigMapList"}}"#),
        format!("items: {bare}\nkind: ConfigMapList\napiVersion: v1\n"),
        format!("kind: List\nitems:\n- {a}\n- kind: List\n  items: [{b}]\n"),
        format!("kind: List\nspare: &both [{a}, {b}]\nitems: *both\n"),
        TWO_MAPS.to_owned(),
        format!("---\n# nothing\n---\n{TWO_MAPS}...\n---\n"),
        "- &a {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}\n- metadata: {name: bé}\n  <<: *a\n".to_owned(),
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: a},}\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: bé}}".to_owned(),
    ];
    for form in forms {
        let windows = format!("\u{feff}{}", form.trim_start_matches('\u{feff}').replace('\n', "\r\n"));
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [form.clone().into_bytes(), windows.into_bytes(), utf16] {
            let ran = read(bytes).await;
            assert_eq!(ran.column("name"), ["a", "bé"], "{form}\n{ran:?}");
            assert_eq!(ran.exits(0).column("kind"), ["ConfigMap"; 2], "{form}");
        }
    }
}

#[tokio::test]
async fn an_object_with_items_of_its_own_is_no_list() {
    for kind in ["Cart", "AllowList"] {
        let cart = with(object(kind, "mine"), json!({"items": [{"price": 1}, "pear"]}));
        for text in [cart.to_string(), serde_saphyr::to_string(&cart).unwrap()] {
            assert_eq!(read(text).await.exits(0).column("name"), ["mine"]);
        }
    }
}

#[tokio::test]
async fn odd_objects_get_a_verdict_and_keep_their_place() {
    let odd = r#"{"kind": "List", "items": [{}, null, {"metadata": 7, "kind": 3}, 1e999, {"kind": "Pod", "apiVersion": "v1", "metadata": {"name": "last"}, "status": []}]}"#;
    for text in [odd.to_owned(), format!("---\n{odd}")] {
        let ran = read(text).await.exits(0);
        assert_eq!(ran.column("name"), ["", "", "", "", "last"]);
        assert_eq!(ran.column("health")[1], "Unknown");
    }
}

#[tokio::test]
async fn a_long_typed_list_gets_its_kind_from_its_last_key() {
    let items: Vec<_> = (0..3000)
        .map(|n| json!({"metadata": {"name": n.to_string()}, "data": {"a": "é".repeat(500)}}))
        .collect();
    let ran =
        read(format!(r#"{{"items": {:#}, "kind": "ConfigMapList", "apiVersion": "v1"}}"#, json!(items)))
            .await
            .exits(0);
    assert_eq!(ran.column("name"), (0..3000).map(|n| n.to_string()).collect::<Vec<_>>());
    assert!(ran.column("kind").iter().all(|kind| kind == "ConfigMap"));
}

#[tokio::test]
async fn an_object_may_be_cut_anywhere_by_the_end_of_a_read() {
    const READ: usize = 256 * 1024;
    let tail = r#"é😀", "n": -12.5e+3, "t": true, "kind": "ConfigMap", "metadata": {"name": "cut"}}"#;
    let files: Vec<_> = (0..tail.len() + 3)
        .map(|cut| (format!("{cut}.json"), format!(r#"{{"pad": "{}{tail}"#, "x".repeat(READ - 6 - cut))))
        .collect();
    let folder = folder(&files.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect::<Vec<_>>());
    let ran = run(offline(plugin()).args(["get", "--local", "-ojsonl", "-f"]).arg(folder.path()), b"").await;
    assert_eq!(ran.exits(0).column("name"), vec!["cut"; files.len()]);
}

#[tokio::test]
async fn numbers_keep_their_spelling() {
    let spelled = |number| {
        format!(
            r#"{{"apiVersion": "a.b/v1", "kind": "A", "metadata": {{"generation": 1}}, "status": {{"observedGeneration": {number}}}}}"#
        )
    };
    let list =
        format!(r#"{{"items": [{}]}}"#, ["1", "1.0", "1e0", "9223372036854775807"].map(spelled).join(","));
    for text in [list.clone(), format!("---\n{list}")] {
        assert_eq!(read(text).await.column("kstatus"), ["Current", "error", "error", "InProgress"]);
    }
}

#[tokio::test]
async fn yaml_scalars_are_read_as_kubectl_reads_them() {
    let text = "apiVersion: batch/v1\nkind: CronJob\nmetadata: {name: !!str 12, namespace: 'no'}\nspec: {suspend: no, suspend: yes}\n\
        ---\napiVersion: a.b/v1\nkind: A\nmetadata: {name: 2024-01-01, generation: 0x10}\nstatus: {observedGeneration: +1_6}\n";
    let ran = read(text).await.exits(0);
    assert_eq!(ran.column("name"), ["12", "2024-01-01"]);
    assert_eq!((&*ran.column("namespace")[0], &*ran.column("health")[0]), ("no", "Suspended"));
    assert_eq!(ran.column("kstatus")[1], "Current");
}

#[tokio::test]
async fn a_syntax_error_names_the_file_and_the_line() {
    let [a, b] = maps();
    let many = format!("{a},\n").repeat(20_000);
    let cases = [
        (format!("{a}\n{b}\n{{\"kind\": oops}}\n"), 3),
        (format!("{{\"items\": [\n{many}{a} {b}]}}"), 20_002),
        (format!("{{\"items\": [\n{a},\n{{\"kind\": \"Pod"), 3),
        ("a: 1\nb: 2\n  c: 3\n".to_owned(), 3),
        (format!("{a}\n---\na: 1\n b: 2\n"), 4),
        ("a: 1\n---\nsome prose\n".to_owned(), 3),
        ("kind: A\nmetadata:\n  name: {{ .Values.name }}\n".to_owned(), 3),
    ];
    for (text, line) in cases {
        let folder = folder(&[("broken.json", &text)]);
        let ran = run(offline(plugin()).args(["get", "--local", "-f"]).arg(folder.path()), b"").await;
        ran.exits(2).complains(&format!("broken.json: line {line}: "));
    }
    read(b"a: 1\nb: caf\xe9 au lait\n").await.exits(2).complains("line 2: this is not UTF-8");
    read(b"a: 1\n\0b: 2\n").await.exits(2).complains("line 2");
}

#[tokio::test]
async fn inputs_past_a_limit_are_refused_by_its_name() {
    let laughs: String =
        (1..30).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    let merges: String =
        (1..30).map(|n| format!("a{n}: &a{n} {{<<: [{}]}}\n", format!("*a{},", n - 1).repeat(9))).collect();
    let huge = "x".repeat(17 << 20);
    let cases = [
        ("[".repeat(100_000), "limit of 256 levels"),
        (r#"{"a":"#.repeat(100_000), "limit of 256 levels"),
        (r#"{"items":["#.repeat(100_000), "limit of 256 levels"),
        (format!("a: {}", "[".repeat(100_000)), "limit of 256 levels"),
        (format!("a:\n{}", "- ".repeat(100_000)), "limit of 256 levels"),
        (format!("a0: &a0 lol\n{laughs}"), "aliases expand to more than the limit"),
        (format!("a0: &a0 {{k: v}}\n{merges}"), "aliases expand to more than the limit"),
        (
            format!(
                "items:\n- &a {{kind: A, apiVersion: v1, b: {}}}\n{}",
                &huge[..100_000],
                "- *a\n".repeat(10_000)
            ),
            "100 times the file's size",
        ),
        (format!(r#"{{"items": [{{"a": "{huge}"}}]}}"#), "size limit of 16 MiB"),
        (format!("a: {huge}"), "size limit of 16 MiB"),
    ];
    for (text, limit) in cases {
        read(text).await.exits(2).complains(limit);
    }
}

#[tokio::test]
async fn folders_are_read_in_order_and_recursively_on_request() {
    let text = |name| object("ConfigMap", name).to_string();
    let folder = folder(&[
        ("b.yml", &text("b")),
        ("a.json", &text("a")),
        ("README.md", "prose"),
        ("sub/c.jsonl", &text("c")),
    ]);
    let get = async |flags: &[&str]| {
        run(
            offline(plugin()).args(["get", "--local", "-ojsonl", "-f"]).arg(folder.path()).args(flags),
            text("d").as_bytes(),
        )
        .await
    };
    assert_eq!(get(&[]).await.column("name"), ["a", "b"]);
    assert_eq!(get(&["-R", "-f", "-"]).await.column("name"), ["a", "b", "c", "d"]);
    get(&["-f", "nowhere.yaml"]).await.exits(2).complains("can't read nowhere.yaml");
}

#[tokio::test]
async fn a_crd_in_the_files_counts_wherever_it_stands() {
    let folder = folder(&[
        ("a.json", &lines(&[object("Note", "a"), object("Gizmo", "b")])),
        ("z.json", &crd("Note").to_string()),
    ]);
    let ran = run(
        offline(plugin()).args(["get", "notes,gizmo", "--local", "-ojsonl", "-f"]).arg(folder.path()),
        b"",
    )
    .await;
    assert_eq!(ran.column("health"), ["Healthy", "Progressing"]);
}

#[tokio::test]
async fn names_labels_and_namespaces_pick_objects_out_of_files() {
    let labelled = |name, labels, namespace| {
        with(object("Deployment", name), json!({"metadata": {"labels": labels, "namespace": namespace}}))
    };
    let text = lines(&[
        labelled("a", json!({"app": "web", "tier": "1"}), "x"),
        labelled("b", json!({"app": "db"}), "y"),
        object("Secret", "c"),
    ]);
    let cases: [(&[&str], &str); 8] = [
        (&["deploy/b"], "b"),
        (&["deployments.apps"], "ab"),
        (&["-l", "app=web"], "a"),
        (&["-l", "app!=web"], "bc"),
        (&["-l", "app in (web, db),!tier"], "b"),
        (&["-l", "app notin (db),tier"], "a"),
        (&["-n", "y"], "bc"),
        (&["secret", "a"], ""),
    ];
    for (words, names) in cases {
        let ran =
            run(offline(plugin()).args(["get", "--local", "-f-", "-ojsonl"]).args(words), text.as_bytes())
                .await;
        assert_eq!(ran.exits(0).column("name").concat(), names, "{words:?}");
    }
    local("get -l a=b=c", text).await.exits(2).complains("can't read the selector");
}
