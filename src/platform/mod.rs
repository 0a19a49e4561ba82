//! The platforms that jobs run on. Each renders, observes and acts; its client's types stay inside it.

pub mod emr;
pub mod finding;
pub mod kubernetes;
pub mod local;

/// Whether a platform has failed to answer, as opposed to having refused.
pub fn is_transient(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(kubernetes::Error::is_transient) || crate::aws_error::is_transient(error)
}
