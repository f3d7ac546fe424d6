//! Writes and reads `run.sh`: wasmtime's arguments.

use polc_core::policy::Resource;

use crate::export::config::{PathAccess, SandboxConfig};
use crate::export::{ReadError, script};
use crate::job::Job;
use crate::shell::word;

const MEMORY: &str = "max-memories=1,max-memory-size=";

pub(super) fn write(_: &Job, config: &SandboxConfig) -> Vec<String> {
    // wasmtime would load native code from its cache, which a grant may let a module write.
    let mut lines =
        vec!["run -C cache=n -S inherit-env=y,inherit-network=n,allow-ip-name-lookup=n,tcp=n,udp=n".to_owned()];
    lines.extend(config.limits.get(&Resource::Memory).map(|bytes| format!("-W {MEMORY}{bytes}")));
    lines.extend(config.paths.keys().map(|path| format!("--dir {}", word(path))));
    lines.push("-- \"$@\"".to_owned());
    vec![script::write(config, "MODULE [ARGUMENT...]", &[], "wasmtime", lines)]
}

pub(super) fn read(documents: &[&str]) -> Result<SandboxConfig, ReadError> {
    let (mut config, arguments) = script::read(documents[0])?;
    for (option, operand) in arguments.iter().zip(arguments.iter().skip(1)) {
        if option == "--dir" {
            config.paths.insert(operand.clone(), PathAccess::host(true));
        }
        let bytes = operand.strip_prefix(MEMORY).and_then(|bytes| bytes.parse().ok());
        config.limits.extend(bytes.map(|bytes| (Resource::Memory, bytes)));
    }
    Ok(config)
}
