//! Support for the unit tests, and the tests that hold every way of dividing the work to one result.

mod equivalence;
mod fuzz;
mod reference;
mod workers;

pub(crate) use mutator::fuzz;
use proptest::test_runner::{Config, RngSeed};
pub(crate) use workers::on_workers;

/// The same cases on every run, so that a failure can be repeated.
pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
