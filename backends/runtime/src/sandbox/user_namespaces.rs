//! Why this machine refuses a user namespace, and the one command that allows it.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The settings that can refuse a user namespace. A sysctl that the kernel lacks is `None`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Restrictions {
    pub apparmor_restrict_unprivileged_userns: Option<u64>,
    pub unprivileged_userns_clone: Option<u64>,
    pub max_user_namespaces: Option<u64>,
    pub has_seccomp_filter: bool,
}

const WITHOUT_NAMESPACES: &str =
    "build with `polc build --target landlock --here`, and start with `polc run --artifacts polc-out -- COMMAND`";

/// What to tell a user for whom making or using a user namespace has failed.
pub fn advice() -> String {
    Restrictions::read().advice(&std::env::current_exe().unwrap_or_else(|_| "/usr/bin/polc".into()))
}

impl Restrictions {
    fn read() -> Self {
        let sysctl = |name: &str| fs::read_to_string(format!("/proc/sys/{name}")).ok()?.trim().parse().ok();
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        Self {
            apparmor_restrict_unprivileged_userns: sysctl("kernel/apparmor_restrict_unprivileged_userns"),
            unprivileged_userns_clone: sysctl("kernel/unprivileged_userns_clone"),
            max_user_namespaces: sysctl("user/max_user_namespaces"),
            has_seccomp_filter: status.lines().any(|line| line.split_whitespace().eq(["Seccomp:", "2"])),
        }
    }

    /// `polc` is the real path of this program.
    pub fn advice(self, polc: &Path) -> String {
        let (cause, command) = if self.max_user_namespaces == Some(0) {
            ("the sysctl user.max_user_namespaces is 0", set_sysctl("user.max_user_namespaces=15000"))
        } else if self.unprivileged_userns_clone == Some(0) {
            ("the sysctl kernel.unprivileged_userns_clone is 0", set_sysctl("kernel.unprivileged_userns_clone=1"))
        } else if self.has_seccomp_filter {
            // A container sees its host's AppArmor setting, but it is the filter that refuses first.
            return format!(
                "polc run needs user namespaces, and it runs under a seccomp filter, as in a container, whose usual \
                 profile refuses them. To do without them, {WITHOUT_NAMESPACES}"
            );
        } else if self.apparmor_restrict_unprivileged_userns.is_some_and(|value| value != 0) {
            ("AppArmor allows them only to programs that have a profile", install_profile(polc))
        } else {
            return format!(
                "polc run needs user namespaces. No sysctl forbids them, so a chroot, a security module or the limit \
                 user.max_user_namespaces may. To do without them, {WITHOUT_NAMESPACES}"
            );
        };
        format!(
            "polc run needs user namespaces, and {cause}. This command allows them:\n  {command}\n\
             To do without them, {WITHOUT_NAMESPACES}"
        )
    }
}

/// The setting holds at once, and after a restart.
fn set_sysctl(setting: &str) -> String {
    format!("echo {setting} | sudo tee -a /etc/sysctl.d/99-polc.conf | sudo sysctl -p -")
}

/// The profile is named after the program's path, as is AppArmor's custom, so that each copy of polc has its own.
fn install_profile(polc: &Path) -> String {
    let (mut name, mut pattern) = (String::new(), String::new());
    for &byte in polc.as_os_str().as_bytes() {
        let is_plain = byte.is_ascii_alphanumeric() || b"/._-".contains(&byte);
        if is_plain {
            name.push(if byte == b'/' { '.' } else { char::from(byte) });
            pattern.push(char::from(byte));
        } else {
            // Neither the shell nor AppArmor's patterns give a meaning to a byte that is spelt in hexadecimal.
            name.push('_');
            pattern += &format!("\\x{byte:02x}");
        }
    }
    let name = name.trim_start_matches(['.', '-', '_']);
    format!(
        "printf '%s\\n' 'abi <abi/4.0>, profile {name} \"{pattern}\" flags=(unconfined) {{ userns, }}' | \
         sudo tee /etc/apparmor.d/{name} | sudo apparmor_parser -r"
    )
}
