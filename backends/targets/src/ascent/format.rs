//! The file name of the target, and what `coverage.json` says of every program.

pub const FILE_NAME: &str = "policy.rs";

pub const ASSUMPTIONS: [&str; 4] = [
    "the host asks before every call, obeys the answer, and records each event",
    "the host attaches the labels of whatever is not a call",
    "the host's JSON has no repeated keys, and its numbers are exact",
    "where a value cannot be computed, a condition may be an error that the monitor would find false",
];
