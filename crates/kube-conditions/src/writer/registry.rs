//! The objects that a status writer remembers, and when it forgets them.

use super::object::WrittenObject;
use crate::store::{Backend, WriteError, lock, target::Target};
use kube::{Resource, api::ApiResource};
use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};
use tokio::time::Instant;

/// How long an object is remembered after the last call: longer than any pacing delay, and than a cache stays behind.
const MEMORY: Duration = Duration::from_secs(600);

/// What the clones of a writer share. One uid has one state in it, for as long as anything uses that.
pub(super) struct Registry {
    pub(super) backend: Arc<Backend>,
    objects: Mutex<Objects>,
}

/// The objects that the writer was called with lately, by uid, each with the time of the last call.
struct Objects {
    by_uid: HashMap<String, (Instant, Arc<WrittenObject>)>,
    swept: Instant,
}

impl Registry {
    pub(super) fn new(backend: Backend) -> Self {
        Self {
            backend: Arc::new(backend),
            objects: Mutex::new(Objects { by_uid: HashMap::new(), swept: Instant::now() }),
        }
    }

    pub(super) fn all(&self) -> Vec<Arc<WrittenObject>> {
        lock(&self.objects).by_uid.values().map(|(_, object)| object.clone()).collect()
    }

    pub(super) fn track<K: Resource>(
        &self,
        object: &K,
        kind: &K::DynamicType,
    ) -> Result<Arc<WrittenObject>, WriteError> {
        let mut objects = lock(&self.objects);
        let now = Instant::now();
        if now - objects.swept > MEMORY / 10 {
            objects.by_uid.retain(|_, (used, object)| now - *used < MEMORY || Arc::strong_count(object) > 1);
            objects.swept = now;
        }
        if let Some((used, tracked)) = object.meta().uid.as_ref().and_then(|uid| objects.by_uid.get_mut(uid))
        {
            *used = now;
            return Ok(tracked.clone());
        }
        let target = Target::new(self.backend.clone(), ApiResource::erase::<K>(kind).into(), object.meta())?;
        let tracked = Arc::new(WrittenObject::new(target));
        objects.by_uid.insert(tracked.target.uid.clone(), (now, tracked.clone()));
        Ok(tracked)
    }
}
