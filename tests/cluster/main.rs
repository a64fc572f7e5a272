//! The `chaos` command against real sshd, iptables and databases, in labs. `scripts/test` installs
//! what these need.
#![cfg(all(feature = "cluster", target_os = "linux"))]

mod commands;
mod corruption;
mod crashes;
mod custom;
mod descriptions;
mod endings;
mod etcd;
mod faults;
mod forms;
mod harness;
mod install;
mod lab;
mod lease;
mod messages;
mod mishaps;
mod operations;
mod plans;
mod proofs;
mod scripts;
mod secrets;
mod shrink;
mod sql;
mod ssh;
mod tests_file;
mod tidb;
mod tls;
