//! kube-conditions-derive
