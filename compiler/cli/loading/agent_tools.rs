//! Adds the declarations of an agent's built-in tools to a policy's IR, for `polc hook`.

use std::collections::BTreeMap;

use polc_core::Resolution;
use polc_core::policy::{self, Does, Expr};
use polc_runtime::hook::Agent;
use polc_syntax::text::quote;

use super::error::LoadError;
use super::loaded::LoadedPolicy;

/// Adds what `std/tools/AGENT` declares and the policy does not, so that the policy's file, network and command rules
/// govern the agent's tools. Unlike an import, this leaves the policy free to declare a tool of the same name.
pub fn with_agent_tools(mut loaded: LoadedPolicy, agent: Agent) -> Result<LoadedPolicy, LoadError> {
    let Resolution { sources, policy: Some(policy), .. } = &mut loaded.resolution else { return Ok(loaded) };
    let name = format!("std/tools/{agent}");
    let mut module = polc_core::resolve_text("nothing", &format!("import {}", quote(&name)), &BTreeMap::new())?;
    let (Some(file), Some(implied)) = (module.sources.files.pop(), module.policy) else {
        return Err(LoadError::AgentTools(agent));
    };
    let is_imported = sources.files.iter().any(|file| file.is_std && file.name == name);
    let (mut tools, mut labels) = (implied.tools, implied.labels);
    for tool in &mut tools {
        let declared: Vec<&Does> = policy.declarations_of(&tool.written).flat_map(|own| &own.does).collect();
        tool.does.retain(|does| !declared.iter().any(|own| is_same_effect(own, does)));
    }
    tools.retain(|tool| !tool.does.is_empty());
    if is_imported && tools.is_empty() {
        return Ok(loaded);
    }

    // The module's file gets a new id among the policy's files, and the spans must follow.
    sources.files.push(file);
    let file = sources.ids().last().unwrap_or_default();
    for tool in &mut tools {
        tool.origin.span.file = file;
    }
    for label in &mut labels {
        label.origin.span.file = file;
        for pattern in &mut label.selector.patterns {
            pattern.span.file = file;
        }
    }
    policy.tools.append(&mut tools);
    policy.labels.append(&mut labels);
    Ok(loaded)
}

/// Whether two declared effects apply the same verb to the same argument.
fn is_same_effect(one: &Does, other: &Does) -> bool {
    let argument = |does: &Does| match &does.target {
        Expr::Index(base, key) => match (&**base, &**key) {
            (Expr::Input(policy::Input::Args), Expr::Constant(name)) => Some(name.clone()),
            _ => None,
        },
        _ => None,
    };
    one.verb == other.verb && argument(one) == argument(other)
}
