//! Which sandbox a configuration selects: that of `sandbox_mode`, or a permission profile.

use polc_syntax::diagnostic::Diagnostic;
use polc_syntax::limits;

use super::files::{self, Access, Paths};
use super::keys::NETWORK_KEYS;
use super::settings::{Location, Setting};
use crate::layers::Layer;

pub(crate) const WORKSPACE_WRITE_KEYS: &[&str] =
    &["writable_roots", "network_access", "exclude_tmpdir_env_var", "exclude_slash_tmp"];
const PROFILE_KEYS: &[&str] = &["description", "extends", "workspace_roots", "filesystem", "network"];

polc_syntax::words! {
    pub enum Mode { ReadOnly = "read-only", WorkspaceWrite = "workspace-write", FullAccess = "danger-full-access" }
}

const BUILT_IN: [(&str, Mode); 3] =
    [(":read-only", Mode::ReadOnly), (":workspace", Mode::WorkspaceWrite), (":danger-full-access", Mode::FullAccess)];

pub struct Sandbox<'n> {
    /// The setting that selects this sandbox.
    pub location: Location<'n>,
    pub is_absent: bool,
    pub paths: Paths<'n>,
    /// What opens the network, if anything does.
    pub network: Option<Location<'n>>,
    /// A profile's `network` table.
    pub proxy: Option<Setting<'n>>,
}

impl<'n> Sandbox<'n> {
    pub fn read(layers: &mut [Layer], config: &Setting<'n>) -> Option<Self> {
        let [mode, choice, profiles, options] =
            ["sandbox_mode", "default_permissions", "permissions", "sandbox_workspace_write"]
                .map(|key| config.get(key));
        for profile in profiles.map(|profiles| profiles.entries(layers)).unwrap_or_default() {
            profile.check_keys(layers, PROFILE_KEYS);
            if let Some(table) = profile.get("network") {
                table.check_keys(layers, NETWORK_KEYS);
            }
        }
        if let Some(options) = options {
            options.check_keys(layers, WORKSPACE_WRITE_KEYS);
        }
        let stated = match mode {
            Some(mode) => Some(mode.word::<Mode>(layers)?),
            None => None,
        };
        let mut overruled = |setting: Option<&Setting>, by: &str| {
            if let Some(setting) = setting {
                let message = format!("Codex ignores `{}`, since {by} selects the sandbox", setting.name);
                setting.ignored(layers, message, "use either `sandbox_mode` or permission profiles");
            }
        };
        // The highest layer that sets one of the two decides, and within a layer the profile does.
        if let Some(choice) =
            choice.filter(|choice| mode.is_none_or(|mode| mode.location.layer <= choice.location.layer))
        {
            for setting in [mode, options] {
                overruled(setting, "`default_permissions`");
            }
            return Self::of_profile(layers, choice, profiles);
        }
        if mode.is_some() {
            overruled(choice.or(profiles), "`sandbox_mode`");
        } else if let Some(profiles) = profiles.filter(|profiles| profiles.children().next().is_some()) {
            let message = "no profile is selected, and Codex refuses to start like that";
            profiles.location.ineffective(
                layers,
                message,
                "set `default_permissions`, or name the file that does with --layer",
            );
        }
        // The default is that of a trusted project, since only a trusted project's own settings count.
        let selected = stated.unwrap_or(Mode::WorkspaceWrite);
        if let Some(options) = options.filter(|_| selected != Mode::WorkspaceWrite) {
            let message = format!("Codex ignores this table in the mode `{selected}`");
            options.location.ineffective(layers, message, "it is for `sandbox_mode = \"workspace-write\"`");
        }
        let options = options.filter(|_| selected == Mode::WorkspaceWrite);
        let mut sandbox = Self::of_mode(layers, mode.map_or(config.location, |mode| mode.location), selected, options);
        sandbox.paths.expand(layers);
        Some(sandbox)
    }

    fn of_mode(layers: &mut [Layer], location: Location<'n>, mode: Mode, options: Option<&Setting<'n>>) -> Self {
        let mut option = |name| options.and_then(|options| options.switched_on(layers, name));
        let is_absent = mode == Mode::FullAccess;
        let network = if is_absent { Some(location) } else { option("network_access") };
        let mut paths = Paths::new(location, is_absent);
        paths.by_default(":root", if is_absent { Access::Write } else { Access::Read });
        if mode == Mode::WorkspaceWrite {
            paths.by_default(files::WORKSPACE_ROOTS, Access::Write);
            for (special, switch) in [(":slash_tmp", "exclude_slash_tmp"), (":tmpdir", "exclude_tmpdir_env_var")] {
                if option(switch).is_none() {
                    paths.by_default(special, Access::Write);
                }
            }
        }
        for (location, path) in options
            .and_then(|options| options.get("writable_roots"))
            .map(|roots| roots.texts(layers))
            .unwrap_or_default()
        {
            let directory = files::directory_of(&layers[location.layer].file.path);
            paths.add_root(layers, location, directory, path);
        }
        Self { location, is_absent, paths, network, proxy: None }
    }

    fn of_profile(layers: &mut [Layer], choice: &Setting<'n>, profiles: Option<&Setting<'n>>) -> Option<Self> {
        let (mut chain, mut reference) = (Vec::new(), Some(choice));
        let mut sandbox = loop {
            let Some(setting) = reference else {
                let paths = Paths::new(choice.location, false);
                break Self { location: choice.location, is_absent: false, paths, network: None, proxy: None };
            };
            let name = setting.text(layers)?;
            match BUILT_IN.iter().find(|(built_in, _)| *built_in == name) {
                Some((_, Mode::FullAccess)) if !chain.is_empty() => {
                    return setting.location.refuse(layers, "to extend this profile");
                }
                Some((_, mode)) => break Self::of_mode(layers, setting.location, *mode, None),
                None if chain.len() == limits::NESTING => {
                    return setting.location.refuse(
                        layers,
                        &format!(
                            "profiles that extend each other in a circle, and polc a chain of more than {}",
                            limits::NESTING
                        ),
                    );
                }
                None => {}
            }
            let Some(profile) = profiles.and_then(|profiles| profiles.get(name)) else {
                let own: Vec<&str> =
                    profiles.into_iter().flat_map(Setting::children).map(|profile| profile.name).collect();
                let known = BUILT_IN.iter().map(|(name, _)| *name).chain(own.iter().copied());
                let reader = setting.location.reader(layers);
                reader.report(Diagnostic::unknown(
                    "permission profile",
                    name,
                    reader.span(setting.location.node),
                    known,
                ));
                return None;
            };
            chain.push(profile);
            reference = profile.get("extends");
        };
        if let Some(profile) = chain.into_iter().rev().cloned().reduce(Setting::merged_under) {
            for root in profile.get("workspace_roots").map(|roots| roots.entries(layers)).unwrap_or_default() {
                if root.flag(layers) == Some(true) {
                    sandbox.paths.add_root(layers, root.location, ".", root.name);
                }
            }
            if let Some(table) = profile.get("filesystem") {
                sandbox.paths.read(layers, table);
            }
            sandbox.proxy = profile.get("network").cloned();
            sandbox.network = sandbox.proxy.as_ref().and_then(|table| table.switched_on(layers, "enabled"));
        }
        sandbox.paths.expand(layers);
        Some(sandbox)
    }
}
