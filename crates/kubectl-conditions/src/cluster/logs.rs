//! Reads the end of a container's log.

use std::{pin::pin, time::Duration};

use futures::AsyncReadExt;
use kube::{api::LogParams, core::Request};

use super::Cluster;
use crate::cause::{FailedRun, Id};

const MAX_BYTES: u32 = 1024 * 1024;
/// Enough for the longest trace that Java prints, and then few enough for very long lines.
const TAILS: [i64; 2] = [1200, 40];
/// The API server asks the Pod's kubelet, which may be the very thing that is down.
const PATIENCE: Duration = Duration::from_secs(5);

impl Cluster {
    /// `None` if the log can't be had, whatever the reason: the answer is then as without it.
    pub(super) async fn log_tail(&self, pod: &Id, run: &FailedRun) -> Option<String> {
        let read = async {
            for lines in TAILS {
                let bytes = self.last_lines(pod, run, lines).await?;
                // The limit cuts off the end, which is the part that tells.
                if bytes.len() < MAX_BYTES as usize {
                    return Some(String::from_utf8_lossy(&bytes).into_owned());
                }
            }
            None
        };
        let tail =
            tokio::time::timeout(self.request_timeout.map_or(PATIENCE, |limit| limit.min(PATIENCE)), read)
                .await
                .ok()??;
        // The kubelet answers so, and with success, for a container that it has removed.
        (!tail.starts_with("unable to retrieve container logs for ")).then_some(tail)
    }

    async fn last_lines(&self, pod: &Id, run: &FailedRun, lines: i64) -> Option<Vec<u8>> {
        let params = LogParams {
            container: Some(run.container.clone()),
            previous: run.is_previous(),
            tail_lines: Some(lines),
            limit_bytes: Some(MAX_BYTES.into()),
            ..LogParams::default()
        };
        let request =
            Request::new(format!("/api/v1/namespaces/{}/pods", pod.namespace())).logs(pod.name(), &params);
        let stream = self.client.request_stream(request.ok()?).await.ok()?;
        let mut bytes = Vec::new();
        pin!(stream).take(MAX_BYTES.into()).read_to_end(&mut bytes).await.ok()?;
        Some(bytes)
    }
}
