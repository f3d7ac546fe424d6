//! Tests of `nftables`.
