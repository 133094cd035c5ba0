//! A Service's ports, and those that a Pod declares.

use serde::Deserialize;
use serde_json::Value;

use super::{Labels, parts::Part};
use crate::cause::{items, links::port_text};

pub(in crate::cause) struct Service {
    pub(in crate::cause) selector: Labels,
    /// The number and the name of each port.
    pub(in crate::cause) ports: Vec<String>,
    /// Where each port leads, as `8080/TCP` or `http/TCP`. A headless Service has none: its clients choose the port.
    pub(in crate::cause) targets: Vec<String>,
    pub(in crate::cause) is_external: bool,
}

impl Service {
    pub(super) fn read(spec: &Value) -> Self {
        let ports = items(&spec["ports"]).flat_map(|port| [&port["port"], &port["name"]]);
        let target = |port: &Value| {
            let target = port_text(&port["targetPort"]).filter(|target| target != "0");
            Some(format!(
                "{}/{}",
                target.or(port_text(&port["port"]))?,
                port["protocol"].as_str().unwrap_or("TCP")
            ))
        };
        let is_headless = spec["clusterIP"] == "None";
        Self {
            selector: Labels::read(&spec["selector"]),
            ports: ports.filter_map(port_text).collect(),
            targets: if is_headless {
                Vec::new()
            } else {
                items(&spec["ports"]).filter_map(target).collect()
            },
            is_external: spec["type"] == "ExternalName",
        }
    }
}

/// The ports that a Pod declares or probes.
#[derive(Default)]
pub(in crate::cause) struct PodPorts {
    /// As `8080/TCP,http/TCP,`.
    list: Box<str>,
    /// Whether each container declares a port. One that declares none may listen on any.
    is_complete: bool,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Spec<'a> {
    #[serde(borrow)]
    containers: Vec<Container<'a>>,
    init_containers: Option<Vec<Container<'a>>>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Container<'a> {
    #[serde(borrow)]
    ports: Option<Vec<Port<'a>>>,
    readiness_probe: Option<Probe<'a>>,
    liveness_probe: Option<Probe<'a>>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Port<'a> {
    #[serde(borrow, alias = "containerPort")]
    port: Part<'a>,
    name: Option<&'a str>,
    protocol: Option<&'a str>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Probe<'a> {
    #[serde(borrow, rename = "httpGet", alias = "tcpSocket", alias = "grpc")]
    to: Option<Port<'a>>,
}

impl PodPorts {
    pub(super) fn read(spec: Part<'_>) -> Self {
        let Spec { containers, init_containers } = spec.read();
        let mut list = String::new();
        for container in containers.iter().chain(init_containers.iter().flatten()) {
            let probes = [&container.readiness_probe, &container.liveness_probe];
            let probed = probes.into_iter().flatten().filter_map(|probe| probe.to.as_ref());
            for port in container.ports.iter().flatten().chain(probed) {
                let number = Some(port.port.json()).filter(|json| is_number(json));
                for port_or_name in number.into_iter().chain(port.name) {
                    let entry = [port_or_name, "/", port.protocol.unwrap_or("TCP"), ","].concat();
                    if !list.split_inclusive(',').any(|known| known == entry) {
                        list += &entry;
                    }
                }
            }
        }
        let declares = |container: &Container<'_>| container.ports.as_ref().is_some_and(|it| !it.is_empty());
        Self { list: list.into(), is_complete: !containers.is_empty() && containers.iter().all(declares) }
    }

    pub(in crate::cause) fn iter(&self) -> impl Iterator<Item = &str> {
        self.list.split_terminator(',')
    }

    /// Whether the Pod says that nothing listens at a Service's `target`.
    pub(in crate::cause) fn exclude(&self, target: &str) -> bool {
        let port = |entry: &str| entry.split('/').next().and_then(|port| port.parse::<u16>().ok());
        // A name leads nowhere unless it is declared.
        let is_known =
            self.is_complete || port(target).is_none() || self.iter().any(|own| port(own) == port(target));
        is_known && !self.iter().any(|own| own == target)
    }
}

fn is_number(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
}
