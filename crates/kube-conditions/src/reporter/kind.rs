use crate::{model::HasCommonStatus, store::status::ReportedStatus};
use k8s_openapi::ClusterResourceScope;
use kube::{Resource, core::object::HasStatus};
use std::any::TypeId;

/// A kind that the reporter can report on: a `#[derive(CustomResource)]` whose status is a [`ReportedStatus`].
pub trait ReportedKind:
    Resource<DynamicType = ()> + HasStatus<Status: ReportedStatus> + Clone + Send + Sync + 'static
{
}

impl<K: Resource<DynamicType = ()> + HasStatus<Status: ReportedStatus> + Clone + Send + Sync + 'static>
    ReportedKind for K
{
}

/// The enum of the condition types that `K` declares.
pub(super) type Declared<K> = <<K as HasStatus>::Status as HasCommonStatus>::Condition;

pub(crate) fn is_cluster_scoped<K: ReportedKind>() -> bool {
    TypeId::of::<K::Scope>() == TypeId::of::<ClusterResourceScope>()
}
