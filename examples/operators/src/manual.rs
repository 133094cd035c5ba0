//! Compiles the Rust in the manual. It is here because this crate has every feature, and the examples.

#[doc = include_str!("../../../README.md")]
struct Readme;

#[doc = include_str!("../../../docs/adopting.md")]
struct Adopting;

#[doc = include_str!("../../../docs/children.md")]
struct Children;

#[doc = include_str!("../../../docs/conditions.md")]
struct Conditions;

#[doc = include_str!("../../../docs/errors.md")]
struct Errors;

#[doc = include_str!("../../../docs/first-operator.md")]
struct FirstOperator;

#[doc = include_str!("../../../docs/metrics.md")]
struct Metrics;

#[doc = include_str!("../../../docs/operations.md")]
struct Operations;

#[doc = include_str!("../../../docs/operator.md")]
struct Operator;

#[doc = include_str!("../../../docs/own-controller.md")]
struct OwnController;

#[doc = include_str!("../../../docs/shared-status.md")]
struct SharedStatus;

#[doc = include_str!("../../../docs/testing.md")]
struct Testing;
