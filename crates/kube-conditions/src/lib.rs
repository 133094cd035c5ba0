//! kube-conditions

pub mod health;
