//! kube-conditions-testkit
