//! Assertions about another tool's file that has entries which polc cannot represent.

use super::{findings, text};
use crate::support::Scratch;

/// The codes of the errors at the assertion.
#[track_caller]
fn errors(files: &[(&str, &str)], claim: &str) -> Vec<String> {
    let scratch = Scratch::new();
    for (name, content) in files {
        scratch.write(name, content);
    }
    scratch.write("claim.pol", format!("import \"./{}\"\n{claim}", files[0].0));
    let found = findings(&scratch, "claim.pol");
    let errors: Vec<_> = found.iter().filter(|finding| finding["severity"] == "error").collect();
    assert!(errors.iter().all(|error| error["file"] == "claim.pol"), "{errors:#?}");
    errors.into_iter().map(|error| text(error, "code").to_owned()).collect()
}

fn openshell(endpoint: &str) -> String {
    format!(
        "version: 1\nfilesystem_policy: {{read_only: [/usr, /data]}}\nnetwork_policies:\n  p:\n    \
         binaries: [{{path: \"/**\"}}]\n    endpoints: [{{host: api.example, port: 443, enforcement: enforce, {endpoint}}}]\n"
    )
}

const GRAPHQL: &str = "protocol: graphql, rules: [{allow: {operation_type: mutation}}]";
const READ_ONLY: &str = "protocol: rest, access: read-only";

#[test]
fn a_grant_that_the_model_lacks_leaves_what_it_could_break_unproved() {
    let (graphql, rest) = (openshell(GRAPHQL), openshell(READ_ONLY));
    for claim in [
        r#"assert never http POST "https://api.example/**""#,
        r#"assert gated http POST "https://api.example/**""#,
        r#"label private read "/data" label irreversible http POST "https://api.example/**"
           assert never flow private to irreversible"#,
        r#"assert within "./ceiling.yaml""#,
    ] {
        assert_eq!(errors(&[("p.yaml", &graphql), ("ceiling.yaml", &rest)], claim), ["unproved"], "{claim}");
        assert_eq!(errors(&[("p.yaml", &rest), ("ceiling.yaml", &rest)], claim), [""; 0], "{claim}");
    }
}

#[test]
fn such_a_grant_could_add_events_that_break_an_invariant() {
    let (graphql, rest) = (openshell(GRAPHQL), openshell(READ_ONLY));
    let claim = r#"deny call publish assert invariant not called(_, "publish", _)"#;
    assert_eq!(errors(&[("p.yaml", &graphql)], claim), ["unproved"]);
    assert_eq!(errors(&[("p.yaml", &rest)], claim), [""; 0]);
}

#[test]
fn what_such_a_grant_cannot_reach_is_still_proved() {
    let graphql = openshell(GRAPHQL);
    for claim in [
        r#"assert never write "/usr""#,
        r#"assert always read "/data""#,
        r#"assert possible read "/data""#,
        r#"label private read "/secrets" assert never flow private to outbound"#,
        r#"assert within "./ceiling.yaml""#,
    ] {
        assert_eq!(errors(&[("p.yaml", &graphql), ("ceiling.yaml", &graphql)], claim), [""; 0], "{claim}");
    }
}

#[test]
fn an_assertion_that_fails_in_the_model_has_only_that_finding() {
    assert_eq!(errors(&[("p.yaml", &openshell(GRAPHQL))], r#"assert never read "/data""#), ["assertion-failed"]);
}
