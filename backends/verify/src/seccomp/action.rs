//! The values that a filter returns.

use polc_core::policy::Denial;

use crate::checker::describe_denial;

/// The `SECCOMP_RET_*` of `linux/seccomp.h`.
pub const KILL_PROCESS: u32 = 0x8000_0000;
pub(crate) const KILL_THREAD: u32 = 0;
pub(crate) const TRAP: u32 = 0x0003_0000;
pub(crate) const ERRNO: u32 = 0x0005_0000;
pub(crate) const USER_NOTIFY: u32 = 0x7fc0_0000;
pub const TRACE: u32 = 0x7ff0_0000;
pub const LOG: u32 = 0x7ffc_0000;
pub const ALLOW: u32 = 0x7fff_0000;
pub(crate) const ACTION: u32 = 0xffff_0000;
pub(crate) const LARGEST_ERRNO: u32 = 4095;

/// A return value without the bits that the kernel ignores.
pub(crate) fn normalize(value: u32) -> u32 {
    match value & ACTION {
        ERRNO => ERRNO | (value & !ACTION).min(LARGEST_ERRNO),
        action @ (KILL_THREAD | TRAP | USER_NOTIFY | TRACE | LOG | ALLOW) => action,
        _ => KILL_PROCESS,
    }
}

pub fn errno(number: u16) -> u32 {
    normalize(ERRNO | u32::from(number))
}

pub fn answer(action: u32) -> String {
    match action {
        ALLOW => "allow".to_owned(),
        LOG => "allow and log".to_owned(),
        TRACE | USER_NOTIFY => "leave it to another process".to_owned(),
        TRAP => "deny with a signal that can be caught".to_owned(),
        KILL_THREAD => "deny and kill only the thread".to_owned(),
        KILL_PROCESS => describe_denial(Denial::Kill),
        _ => describe_denial(Denial::Errno(action as u16)),
    }
}

/// Whether an action that differs from the expected one lets more happen.
pub(crate) fn is_wider(actual: u32, expected: u32) -> bool {
    expected == KILL_PROCESS
        || expected != ALLOW && (actual == ERRNO || matches!(actual, ALLOW | LOG | TRACE | USER_NOTIFY))
}
