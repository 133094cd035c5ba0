use crate::support::*;

#[tokio::test]
async fn each_shell_gets_a_script_that_knows_the_flags() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        run(offline(plugin()).args(["completion", shell]), b"").await.exits(0).prints("unhealthy");
    }
}

#[tokio::test]
async fn the_bash_script_completes_a_commands_flags() {
    let script = format!(
        r#"source <({} completion bash); f=$(complete -p kubectl-conditions | sed 's/.*-F \([^ ]*\).*/\1/')
        COMP_WORDS=(kubectl-conditions get --unh); COMP_CWORD=2; $f kubectl-conditions --unh get; echo "${{COMPREPLY[@]}}""#,
        plugin()
    );
    assert_eq!(run(offline("bash").args(["-c", &script]), b"").await.stdout, "--unhealthy\n");
}

#[tokio::test]
async fn kubectl_runs_the_plugin_and_completes_through_a_link() {
    let shop = Shop::open().await;
    shop.add("Widget", "mine", ready(1)).await;
    let bin = folder(&[]);
    for name in ["kubectl-conditions", "kubectl_complete-conditions"] {
        std::os::unix::fs::symlink(plugin(), bin.path().join(name)).unwrap();
    }
    let kubectl = async |words: &str| {
        run(shop.plane.kubectl().env("PATH", bin.path()).args(words.split(' ')), b"").await
    };
    let namespace = &shop.namespace;
    kubectl(&format!("conditions wait wd/ghost --timeout 0 -n {namespace}")).await.exits(3);

    let cases = [
        ("wa".to_owned(), "wait\nwatch\n:4\n".to_owned()),
        ("export f".into(), "flux\n:4\n".into()),
        ("completion z".into(), "zsh\n:4\n".into()),
        ("get --unh".into(), "--unhealthy\n:4\n".into()),
        ("get -o j".into(), "json\njsonl\n:4\n".into()),
        ("get -f ".into(), ":0\n".into()),
        ("get widg".into(), "widgets.plugin.test\n:4\n".into()),
        (format!("get -n {namespace}"), format!("{namespace}\n:4\n")),
        (format!("get -n {namespace} wd "), "mine\n:4\n".into()),
        (format!("explain --namespace={namespace} wd/m"), "wd/mine\n:4\n".into()),
    ];
    for (words, candidates) in cases {
        assert_eq!(kubectl(&format!("__complete conditions {words}")).await.stdout, candidates, "{words}");
    }
}
