//! The search, with folders of our own and an archive server on loopback.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    path::{Path, PathBuf},
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use sha2::{Digest, Sha512};
use tempfile::TempDir;

use super::{Program, archive, finder::Finder, releases};

struct Machine {
    root: TempDir,
    finder: Finder,
}

impl Machine {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let folder = |name| root.path().join(name);
        let path = vec![folder("first"), folder("second")];
        Self {
            finder: Finder { assets: Some(folder("assets")), path, cache: folder("cache"), archive: None },
            root,
        }
    }

    fn script(&self, path: &str, body: &str) -> PathBuf {
        let path = self.root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        // Written by a child: a file that this process has open can't be run while another test forks.
        let write = r#"printf '#!/bin/sh\n%s\n' "$2" >"$1" && chmod +x "$1""#;
        assert!(
            Command::new("sh").args(["-c", write, "sh"]).arg(&path).arg(body).status().unwrap().success()
        );
        path
    }

    /// A conda client that installs `etcd`, and then runs `last`.
    fn conda(&self, last: &str) {
        let install =
            r#"while [ "$1" != --prefix ]; do shift; done; mkdir -p "$2/bin"; cp "$0" "$2/bin/etcd""#;
        self.script("first/micromamba", &format!("{install}; {last}"));
    }

    /// Answers the nth request with the nth response, and returns the count of requests.
    fn serve(&mut self, responses: Vec<Vec<u8>>) -> Arc<AtomicUsize> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        self.finder.archive = Some(archive::Archive {
            name: "envtest".into(),
            url: format!("http://{}/envtest.tar.gz", listener.local_addr().unwrap()),
            sha512: format!("{:x}", Sha512::digest(tarball("genuine"))),
        });
        let requests = Arc::new(AtomicUsize::new(0));
        let count = requests.clone();
        std::thread::spawn(move || {
            for (response, stream) in responses.iter().zip(listener.incoming()) {
                let mut stream = stream.unwrap();
                BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
                count.fetch_add(1, SeqCst);
                stream.write_all(response).unwrap();
            }
        });
        requests
    }

    fn failure(&self, program: Program) -> String {
        self.finder.find(program).unwrap_err().to_string()
    }
}

fn tarball(word: &str) -> Vec<u8> {
    let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
    for name in ["etcd", "kube-apiserver", "kubectl"] {
        let (mut header, text) = (tar::Header::new_gnu(), format!("{word} {name}"));
        header.set_size(text.len() as u64);
        header.set_mode(0o755);
        tar.append_data(&mut header, format!("controller-tools/envtest/{name}"), text.as_bytes()).unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap()
}

fn response(status: &str, body: &[u8]) -> Vec<u8> {
    let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
    [head.as_bytes(), body].concat()
}

fn good() -> Vec<u8> {
    response("200 OK", &tarball("genuine"))
}

fn text(path: &Path) -> String {
    fs::read_to_string(path).unwrap()
}

#[test]
fn the_order_is_assets_path_cache_conda_archive() {
    let mut machine = Machine::new();
    let requests = machine.serve(vec![good()]);
    machine.conda("true");
    let cached = machine.finder.find(Program::ETCD).unwrap();
    assert!(cached.starts_with(&machine.finder.cache));
    machine.conda("exit 1");
    assert_eq!(machine.finder.find(Program::ETCD).unwrap(), cached);
    assert_eq!(requests.load(SeqCst), 0);

    for place in ["second/etcd", "first/etcd", "assets/etcd"] {
        let closer = machine.script(place, "");
        assert_eq!(machine.finder.find(Program::ETCD).unwrap(), closer);
    }
}

#[test]
fn helm_3_and_an_old_kubectl_are_passed_over() {
    let machine = Machine::new();
    machine.script("first/helm", "echo v3.19.0+g3d8990f");
    machine
        .script("first/kubectl", "echo Client Version: v1.32.4-dispatcher; echo Kustomize Version: v5.5.0");
    assert!(machine.failure(Program::HELM).contains("first/helm is not 4.0 or later"));
    assert!(machine.failure(Program::KUBECTL).contains("first/kubectl is not 1.33 or later"));

    let helm = machine.script("second/helm", "echo v4.2.0+g3e5ed4b");
    assert_eq!(machine.finder.find(Program::HELM).unwrap(), helm);
}

#[test]
fn a_failed_conda_install_is_quoted_and_gives_way_to_the_archive() {
    let mut machine = Machine::new();
    machine.conda("echo nothing provides etcd; exit 1");
    assert!(machine.failure(Program::ETCD).contains("nothing provides etcd"));

    machine.serve(vec![good()]);
    assert_eq!(text(&machine.finder.find(Program::ETCD).unwrap()), "genuine etcd");
}

#[test]
fn a_package_without_the_program_is_named() {
    let machine = Machine::new();
    machine.conda("true");
    assert!(
        machine
            .failure(Program::conda_forge("promtool", "prometheus"))
            .contains("prometheus has no promtool")
    );
}

#[test]
fn what_a_killed_install_left_is_not_trusted() {
    let mut machine = Machine::new();
    machine.script("cache/of-envtest/bin/etcd", "half of a program");
    machine.serve(vec![good()]);
    assert_eq!(text(&machine.finder.find(Program::ETCD).unwrap()), "genuine etcd");
}

#[test]
fn many_seekers_at_once_download_once_through_a_redirect() {
    let mut machine = Machine::new();
    let requests = machine.serve(vec![response("302 Found\r\nLocation: /elsewhere", b""), good(), good()]);
    std::thread::scope(|scope| {
        for program in [Program::ETCD, Program::KUBECTL, Program::KUBE_APISERVER].repeat(3) {
            let finder = &machine.finder;
            scope.spawn(move || {
                assert_eq!(text(&finder.find(program).unwrap()), format!("genuine {}", program.name))
            });
        }
    });
    assert_eq!(requests.load(SeqCst), 2);
}

#[test]
fn a_bad_download_names_its_cause_and_leaves_nothing() {
    let cut = good()[..good().len() - 20].to_vec();
    let cases = [
        (response("200 OK", &tarball("altered")), "its SHA-512 is"),
        (cut, "curl: (18)"),
        (response("404 Not Found", b"no"), "error: 404"),
    ];
    for (bad, cause) in cases {
        let mut machine = Machine::new();
        machine.serve(vec![bad, good()]);
        let failure = machine.failure(Program::ETCD);
        assert!(failure.contains(cause) && failure.contains("KUBEBUILDER_ASSETS"), "{failure}");
        assert!(!machine.finder.cache.join("of-envtest").exists());
        assert_eq!(text(&machine.finder.find(Program::ETCD).unwrap()), "genuine etcd");
    }
}

#[test]
fn the_progress_bar_takes_the_length_of_the_last_response() {
    let redirect = "HTTP/2 302\r\ncontent-length: 0\r\n\r\nHTTP/2 200\r\n";
    assert_eq!(archive::content_length(&format!("{redirect}Content-Length: 51\r\n\r\n")), Some(51));
    assert_eq!(archive::content_length(redirect), None);
}

#[test]
fn platforms_go_by_their_names_in_go() {
    let archive = releases::official("macos", "aarch64").unwrap();
    assert!(archive.url.ends_with("/envtest-v1.34.1/envtest-v1.34.1-darwin-arm64.tar.gz"));
    assert!(releases::official("freebsd", "x86_64").is_none());
}
