//! The author's caches of children and dependencies.

use crate::store::lock;
use kube::{
    Resource,
    runtime::reflector::{ObjectRef, Store},
};
use std::{
    any::{Any, TypeId},
    sync::{Arc, Mutex},
};

/// The reflectors' stores that the author gave to `use_child_store`, of any kinds. The reporter owns it.
///
/// A store may lag, and may select by label. So it spares requests, but nothing is deleted or
/// called terminal on its word alone.
#[derive(Default)]
pub(in crate::reporter) struct ChildStores {
    stores: Mutex<Vec<Box<dyn Any + Send>>>,
    /// The kinds whose watch goes through the echo filter.
    filtered: Mutex<Vec<TypeId>>,
}

impl ChildStores {
    pub(in crate::reporter) fn add<C: Resource<DynamicType = ()> + Clone + Send + Sync + 'static>(
        &self,
        store: Store<C>,
    ) {
        lock(&self.stores).push(Box::new(store));
    }

    pub(in crate::reporter) fn add_filter<C: 'static>(&self) {
        lock(&self.filtered).push(TypeId::of::<C>());
    }

    pub(super) fn has_filter<C: 'static>(&self) -> bool {
        lock(&self.filtered).contains(&TypeId::of::<C>())
    }

    /// `None`: there is no store of this kind.
    pub(super) fn get<C>(&self, namespace: Option<&str>, name: &str) -> Option<Option<Arc<C>>>
    where
        C: Resource<DynamicType = ()> + Clone + 'static,
    {
        let all = lock(&self.stores);
        let mut stores = all.iter().filter_map(|store| store.downcast_ref::<Store<C>>()).peekable();
        stores.peek()?;
        let mut key = ObjectRef::new(name);
        key.namespace = namespace.map(str::to_owned);
        Some(stores.find_map(|store| store.get(&key)))
    }

    /// All objects of a kind. `None`: there is no store of it, or one is not filled yet.
    pub(super) fn all<C: Resource<DynamicType = ()> + Clone + 'static>(&self) -> Option<Vec<Arc<C>>> {
        let all = lock(&self.stores);
        let stores: Vec<_> = all.iter().filter_map(|store| store.downcast_ref::<Store<C>>()).collect();
        let is_filled =
            |store: &&Store<C>| futures::FutureExt::now_or_never(store.wait_until_ready()).is_some();
        (!stores.is_empty() && stores.iter().all(is_filled))
            .then(|| stores.into_iter().flat_map(Store::state).collect())
    }
}
