//! Tests of the `gpuplan-trainer` binary, as a user runs it.

mod checkpoints;
mod columns;
mod commands;
mod compatibility;
mod dates;
mod endpoints;
mod files;
mod gang;
mod hdfs;
mod held_out;
mod learning;
mod misreads;
mod outputs;
mod peers;
mod preview;
mod refusals;
mod rows;
mod s3;
mod shares;
mod support;
mod tune;
mod workers;
