use super::{ObjectState, ReportedStatus};
use crate::store::{WriteError, retry::RetryBudget};

impl<S: ReportedStatus> ObjectState<S> {
    /// Adds or removes a finalizer. None is added to an object that is paused or being deleted.
    pub(crate) async fn set_finalizer(&mut self, name: &str, wanted: bool) -> Result<(), WriteError> {
        let mut retry = RetryBudget::default();
        while let Err(error) = self.try_set_finalizer(name, wanted).await {
            retry.again(error).await?;
        }
        Ok(())
    }

    async fn try_set_finalizer(&mut self, name: &str, wanted: bool) -> Result<(), WriteError> {
        self.refetch_if_needed().await?;
        let meta = &self.version.metadata;
        let present = meta.finalizers.iter().any(|finalizer| finalizer == name);
        if present == wanted || meta.is_paused() || (wanted && meta.deletion_timestamp.is_some()) {
            return Ok(());
        }
        let others = meta.finalizers.iter().filter(|finalizer| *finalizer != name).cloned();
        let finalizers: Vec<_> = others.chain(wanted.then(|| name.to_owned())).collect();
        self.needs_refetch = true;
        let written = self.target.patch_finalizers(&meta.resource_version, &finalizers).await;
        self.take_reply(written, false)?;
        if finalizers.is_empty() {
            self.forget();
        }
        Ok(())
    }
}
