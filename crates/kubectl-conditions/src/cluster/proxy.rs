//! Which proxy leads to a server, by the rules of Go's `net/http` and so of kubectl.
//!
//! kube and hyper-util each read `NO_PROXY` in a way of their own, so one environment would send kubectl and the
//! plugin along different routes.

use std::net::IpAddr;

use anyhow::{Result, anyhow};
use http::{Uri, uri::Scheme};
use ipnet::IpNet;

/// The proxy for `server`: the kubeconfig's `proxy-url`, else that of the environment, which `variable` reads.
pub(super) fn choose(
    server: &Uri,
    proxy_url: Option<&str>,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Uri>> {
    if let Some(url) = proxy_url {
        return parse(url, "the kubeconfig's proxy-url").map(Some);
    }
    let in_either_case = |name: &str| {
        [name, &name.to_lowercase()].into_iter().filter_map(&variable).find(|value| !value.is_empty())
    };
    let (name, default_port) =
        if server.scheme() == Some(&Scheme::HTTP) { ("HTTP_PROXY", 80) } else { ("HTTPS_PROXY", 443) };
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    let port = server.port_u16().unwrap_or(default_port);
    let is_local = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    let exceptions = in_either_case("NO_PROXY").unwrap_or_default().to_lowercase();
    if is_local || exceptions.split(',').any(|entry| covers(entry.trim(), &host.to_lowercase(), port)) {
        return Ok(None);
    }
    in_either_case(name).map(|url| parse(&url, name)).transpose()
}

/// The error doesn't quote the address, which may hold a password.
fn parse(url: &str, source: &str) -> Result<Uri> {
    let url = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
    let invalid =
        || anyhow!("{source} is not the address of a proxy: write http://, https:// or socks5://HOST:PORT");
    let parsed: Uri = url.parse().map_err(|_| invalid())?;
    match (parsed.scheme_str(), parsed.authority()) {
        (Some(scheme @ ("socks5" | "socks5h")), Some(host)) if host.port().is_none() => {
            format!("{scheme}://{host}:1080").parse().map_err(|_| invalid())
        }
        (Some("http" | "https" | "socks5" | "socks5h"), Some(_)) => Ok(parsed),
        _ => Err(invalid()),
    }
}

/// Whether one entry of `NO_PROXY` covers the server. Both are in lower case.
fn covers(entry: &str, host: &str, port: u16) -> bool {
    let address = host.parse::<IpAddr>().ok();
    if entry == "*" {
        return true;
    }
    if let Ok(network) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| network.contains(&address));
    }
    // An IPv6 address has colons too, and takes a port only in brackets.
    let name = match entry.rsplit_once(':').filter(|_| entry.parse::<IpAddr>().is_err()) {
        Some((name, own_port)) if own_port.is_empty() || own_port.parse() == Ok(port) => name,
        Some(_) => return false,
        None => entry,
    };
    if address.is_some() {
        return name.trim_matches(['[', ']']).parse().ok() == address;
    }
    match name.strip_prefix("*.").or(name.strip_prefix('.')) {
        Some(domain) => host.ends_with(&format!(".{domain}")),
        None => !name.is_empty() && (host == name || host.ends_with(&format!(".{name}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(server: &str, variables: &[(&str, &str)]) -> Option<String> {
        let variable =
            |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
        choose(&server.parse().unwrap(), None, variable).unwrap().map(|proxy| proxy.to_string())
    }

    #[test]
    fn no_proxy_covers_what_it_does_in_go() {
        for (server, exceptions, is_direct) in [
            ("api.corp.test", "corp.test", true),
            ("corp.test", "corp.test", true),
            ("api.mycorp.test", "corp.test", false),
            ("API.corp.test", " other.test , .CORP.test,", true),
            ("api.corp.test", "*.corp.test", true),
            ("corp.test", ".corp.test", false),
            ("api.corp.test", ",", false),
            ("api.corp.test", "corp.test:443", true),
            ("api.corp.test:6443", "corp.test:443", false),
            ("192.0.2.7:6443", "192.0.2.0/24", true),
            ("192.0.2.7:6443", "192.0.2.7:6443", true),
            ("192.0.2.7:6443", "2.7,198.51.100.0/24", false),
            ("192.0.2.7", "other.test,*", true),
            ("[2001:db8::1]:6443", "2001:db8::1", true),
            ("[2001:db8::1]:6443", "[2001:db8::1]:6443", true),
            ("[2001:db8::1]:6443", "2001:db8::/32", true),
            ("[::1]:6443", "", true),
        ] {
            let variables = [("HTTPS_PROXY", "proxy.test:3128"), ("no_proxy", exceptions)];
            let proxy = route(&format!("https://{server}"), &variables);
            assert_eq!(proxy.is_none(), is_direct, "{server} with {exceptions}");
        }
    }

    #[test]
    fn each_scheme_has_its_own_variable() {
        let variables = [("HTTPS_PROXY", ""), ("https_proxy", "socks5://a.test"), ("HTTP_PROXY", "b.test:8")];
        assert_eq!(route("https://api.test", &variables).unwrap(), "socks5://a.test:1080/");
        assert_eq!(route("http://api.test", &variables).unwrap(), "http://b.test:8/");
    }
}
