//! Kubeconfig files, read and merged as kubectl does.

use std::{
    env,
    path::{self, Path, PathBuf},
};

use anyhow::{Result, anyhow};
use kube::config::{AuthInfo, Cluster, Kubeconfig};
use secrecy::{ExposeSecret, SecretString};

/// The file that the flag names, else those of `KUBECONFIG`, else the one in the home folder.
pub(super) fn read(flag: Option<&Path>) -> Result<Kubeconfig> {
    let mut paths: Vec<PathBuf> = match (flag, env::var_os("KUBECONFIG")) {
        (Some(path), _) => vec![path.to_owned()],
        (None, Some(paths)) if !paths.is_empty() => env::split_paths(&paths).collect(),
        (None, _) => env::home_dir().map(|home| home.join(".kube").join("config")).into_iter().collect(),
    };
    // kubectl passes over a missing file, unless the flag names it.
    paths.retain(|path| flag.is_some() || path.exists());
    paths.iter().try_fold(Kubeconfig::default(), |merged, path| {
        Kubeconfig::read_from(path).and_then(|next| merged.merge(without_blanks(next))).map_err(|error| {
            // Further lines of a parse error quote the file, credentials included.
            let error = error.to_string();
            anyhow!("can't read the kubeconfig {}: {}", path.display(), error.lines().next().unwrap_or(""))
        })
    })
}

/// Go can't tell an empty string from a missing one, so tools write `token: ""` and mean none. To kube it is a value.
fn without_blanks(mut file: Kubeconfig) -> Kubeconfig {
    (file.kind, file.api_version) = (None, None);
    drop_empty(&mut file.current_context);
    file.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()).for_each(tidy_cluster);
    file.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()).for_each(tidy_user);
    for context in file.contexts.iter_mut().filter_map(|named| named.context.as_mut()) {
        drop_empty(&mut context.namespace);
    }
    file
}

fn tidy_cluster(cluster: &mut Cluster) {
    for text in [&mut cluster.server, &mut cluster.proxy_url, &mut cluster.tls_server_name] {
        drop_empty(text);
    }
    drop_empty_path(&mut cluster.certificate_authority);
    cluster.certificate_authority_data = cluster.certificate_authority_data.as_deref().and_then(unwrapped);
}

fn tidy_user(user: &mut AuthInfo) {
    for text in [&mut user.username, &mut user.impersonate, &mut user.impersonate_uid] {
        drop_empty(text);
    }
    for path in [&mut user.token_file, &mut user.client_certificate, &mut user.client_key] {
        drop_empty_path(path);
    }
    user.token.take_if(|token| token.expose_secret().is_empty());
    user.client_certificate_data = user.client_certificate_data.as_deref().and_then(unwrapped);
    user.client_key_data =
        user.client_key_data.as_ref().and_then(|key| unwrapped(key.expose_secret())).map(SecretString::from);
}

fn drop_empty(text: &mut Option<String>) {
    text.take_if(|text| text.is_empty());
}

/// kube has joined the path to the kubeconfig's folder, so an empty one is now that folder and a slash.
fn drop_empty_path(path: &mut Option<String>) {
    path.take_if(|path| path.is_empty() || path.ends_with(path::is_separator));
}

/// Base64 on one line, if there is any. Go's decoder passes over the line breaks that `base64` writes.
fn unwrapped(base64: &str) -> Option<String> {
    Some(base64.replace(['\r', '\n'], "")).filter(|data| !data.is_empty())
}
