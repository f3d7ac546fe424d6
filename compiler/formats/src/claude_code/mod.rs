//! Reads Claude Code's `settings.json`.
//!
//! Permission rules govern the tools, and the sandbox governs what a command does. With the sandbox off, the top level
//! of the translation holds the permission rules. With the sandbox on, the top level describes the sandbox, and each
//! tool that runs outside it gets a block that restores the tool's own answers. A block cannot lift a `deny`, so the
//! sandbox's denials become exceptions to its grants.

pub mod answer;
mod built_in;
mod command;
mod hooks;
mod keys;
mod matched_form;
mod mode;
mod permissions;
mod recognition;
mod rules;
mod sandbox;
mod schema;
mod source;
mod subsumed;
pub mod tool_rules;
mod unasked;

use polc_syntax::build::select;
use polc_syntax::diagnostic::{Code, Diagnostic};
use polc_syntax::text::quote;

use self::mode::Mode;
pub use self::recognition::{is_plainly_settings, may_be_settings};
use self::sandbox::Sandbox;
pub use self::source::{Source, has_settings_path};
use crate::layers::Layer;
use crate::selectors::{READ_WRITE, any_program};
use crate::srt::paths;
use crate::srt::settings::{self, Located, Settings};

/// Claude Code reads no larger file.
const MAX_BYTES: usize = 2 << 20;

pub fn read(layers: &mut [Layer]) {
    settings::read(layers, &keys::SCHEMA, |settings| {
        let mode = Mode::read(settings);
        let rules = rules::read(settings);
        let sandbox = Sandbox::read(settings, &rules, &mode);
        permissions::translate(settings, &rules, &mode, sandbox.as_ref());
        hooks::read(settings);
        record_grants_of_other_keys(settings);
        built_in::record(settings, &rules, &mode);
        subsumed::record(settings, &rules, &mode, sandbox.as_ref());
        for root in settings.roots() {
            if settings.file(root).text.len() > MAX_BYTES {
                let span = settings.reader(root).span(root.node);
                settings.refuse(root, Diagnostic::new(Code::TooLarge, span, "this file must be at most 2 MiB"));
            }
        }
        for (key, list) in [("allowedTools", "allow"), ("disallowedTools", "deny")] {
            for at in settings.values(key) {
                let help = format!("move the rules to `permissions.{list}`");
                settings.ineffective(at, format!("`{key}` is a flag of the command, and ignored in settings"), &help);
            }
        }
    });
}

/// Records possible grants for keys that are otherwise only compared as written, so that proofs allow for them.
fn record_grants_of_other_keys(settings: &mut Settings) {
    for (name, at) in settings.values("env").into_iter().flat_map(Located::members) {
        if crate::programs::loads_code(name) {
            let what = format!("the variable {}, by which commands run further code", quote(name));
            settings.reader(at).possible_grant(at.key, what, &any_program(), false);
        }
    }
    for key in ["autoMemoryDirectory", "plansDirectory"] {
        for at in settings.values(key) {
            if let Some(directory) = paths::entry(settings, at, ".") {
                let upper_bound = [select(READ_WRITE, [directory])];
                settings.reader(at).possible_grant(
                    at.key,
                    format!("`{key}`, which is written unasked"),
                    &upper_bound,
                    false,
                );
            }
        }
    }
}
