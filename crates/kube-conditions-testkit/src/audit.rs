use std::{
    fmt,
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::PathBuf,
};

use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;

use crate::{Result, error::During};

/// The API server's own account of the requests that it answered, no-ops and refusals included.
///
/// ```
/// # use kube_conditions_testkit::ControlPlane;
/// # fn example(plane: &ControlPlane, namespace: &str) -> kube_conditions_testkit::Result<()> {
/// let audit = plane.audit_log().starting_now()?;
/// // … let the operator run …
/// let mut writes = audit.entries()?;
/// writes.retain(|entry| entry.is_status_write() && entry.namespace() == Some(namespace));
/// assert!(writes.len() <= 2, "{writes:#?}");
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct AuditLog {
    path: PathBuf,
    offset: u64,
}

impl AuditLog {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, offset: 0 }
    }

    /// The same log without what it holds by now.
    pub fn starting_now(&self) -> Result<Self> {
        let offset = self.path.metadata().during(self.action())?.len();
        Ok(Self { path: self.path.clone(), offset })
    }

    /// Reads the entries so far, oldest first: one for each request, but for the API server's own.
    ///
    /// A watch is entered when it begins, and any other request when it has been answered.
    pub fn entries(&self) -> Result<Vec<AuditEntry>> {
        self.clone().take_entries()
    }

    /// As [`entries`](Self::entries), and leaves them out from then on. It is the way to follow a long log.
    pub fn take_entries(&mut self) -> Result<Vec<AuditEntry>> {
        let read = || -> io::Result<_> {
            let (mut file, mut bytes) = (File::open(&self.path)?, Vec::new());
            file.seek(SeekFrom::Start(self.offset))?;
            file.read_to_end(&mut bytes).map(|_| bytes)
        };
        let bytes = read().during(self.action())?;
        // The last line may still be being written.
        let whole = bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
        self.offset += whole as u64;
        Ok(bytes[..whole].split(|byte| *byte == b'\n').filter_map(parse).collect())
    }

    fn action(&self) -> String {
        format!("read {}, which lasts only as long as its control plane", self.path.display())
    }
}

/// `None` for a line that was cut by a kill, and for the end of a watch.
fn parse(line: &[u8]) -> Option<AuditEntry> {
    let event: Event = serde_json::from_slice(line).ok()?;
    (event.verb != "watch" || event.stage == "ResponseStarted").then_some(AuditEntry(event))
}

/// One request in the [`AuditLog`].
#[derive(Clone)]
pub struct AuditEntry(Event);

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    stage: String,
    verb: String,
    #[serde(rename = "requestURI")]
    uri: String,
    request_received_timestamp: Timestamp,
    #[serde(default)]
    user: Identity,
    user_agent: Option<String>,
    #[serde(default)]
    object_ref: ObjectRef,
    #[serde(default)]
    response_status: Answer,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Identity {
    username: String,
}

#[derive(Clone, Default, Deserialize)]
struct ObjectRef {
    resource: Option<String>,
    subresource: Option<String>,
    namespace: Option<String>,
    name: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Answer {
    code: u16,
}

impl AuditEntry {
    /// The verb as RBAC knows it: `get`, `list`, `watch`, `create`, `update`, `patch`, `delete` and so on.
    pub fn verb(&self) -> &str {
        &self.0.verb
    }

    /// The plural name of the resource, or `None` for a request such as discovery.
    pub fn resource(&self) -> Option<&str> {
        self.0.object_ref.resource.as_deref()
    }

    /// The subresource, such as `status`.
    pub fn subresource(&self) -> Option<&str> {
        self.0.object_ref.subresource.as_deref()
    }

    /// The object's namespace.
    pub fn namespace(&self) -> Option<&str> {
        self.0.object_ref.namespace.as_deref()
    }

    /// The object's name.
    pub fn name(&self) -> Option<&str> {
        self.0.object_ref.name.as_deref()
    }

    /// The request's path and query.
    pub fn uri(&self) -> &str {
        &self.0.uri
    }

    /// The response's HTTP status.
    pub fn code(&self) -> u16 {
        self.0.response_status.code
    }

    /// Who asked: `admin`, or a [`User::name`](crate::User::name).
    pub fn user(&self) -> &str {
        &self.0.user.username
    }

    /// The `User-Agent` header.
    pub fn user_agent(&self) -> Option<&str> {
        self.0.user_agent.as_deref()
    }

    /// When the request arrived.
    pub fn time(&self) -> Timestamp {
        self.0.request_received_timestamp
    }

    /// Whether it asked for a change, whatever came of it.
    pub fn is_write(&self) -> bool {
        matches!(self.verb(), "create" | "update" | "patch" | "delete" | "deletecollection")
    }

    /// Whether it is a [write](Self::is_write) to the `status` subresource.
    pub fn is_status_write(&self) -> bool {
        self.is_write() && self.subresource() == Some("status")
    }
}

impl fmt::Debug for AuditEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3} {} {} {} by {}", self.time(), self.code(), self.verb(), self.uri(), self.user())
    }
}
