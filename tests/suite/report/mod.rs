//! `polc report`.
