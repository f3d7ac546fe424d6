//! Shows that the verifier does not depend on the targets' lowerings.

#![allow(clippy::unwrap_used)]

mod imports;
mod planted_faults;
