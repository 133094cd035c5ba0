//! kube-conditions
