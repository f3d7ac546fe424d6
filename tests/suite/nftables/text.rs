//! The ruleset as a file: what `nft` makes of it.

use super::topology::{self, Form, Node, Topology};
use super::{BUILD, Built, try_build};
use crate::support::Scratch;

const LIST: &str = "nft -c -f ruleset.nft; nft -f ruleset.nft; nft --stateless list ruleset";

#[test]
fn snapshot() {
    let policy = r#"allow connect "192.0.2.0/24:5432", "[2001:db8::/32]:8000-8100", "api.example.org"
deny connect "192.0.2.9"
allow udp "192.0.2.53:53"
allow listen 8080"#;
    let ruleset = Built::new(policy, &["--gate", "192.0.2.1:3128"]).ruleset;
    insta::assert_snapshot!(format!("{policy}\n\n{ruleset}"));
}

#[test]
fn order_and_overlap_change_no_element() {
    let elements = |policy: &str| {
        Vec::from_iter(
            Built::new(policy, &[]).ruleset.lines().filter(|it| it.ends_with(',')).map(|it| it.trim().to_owned()),
        )
    };
    let mut rules = ["192.0.2.0/25:80-90", "192.0.2.128/25:80-85", "192.0.2.128/25:86-90", "192.0.2.7:88"]
        .map(|target| format!("allow connect \"{target}\"\n"));
    assert_eq!(elements(&rules.concat()), ["192.0.2.0/24 . 80-90,"]);
    rules.reverse();
    assert_eq!(elements(&rules.concat()), ["192.0.2.0/24 . 80-90,"]);
}

#[test]
#[ignore = "needs nft, ip and user namespaces"]
fn a_policys_text_stays_in_comments() {
    topology::require_nft();
    let plain = topology::with_ruleset(&Built::new("allow udp \"192.0.2.1:53\"", &[]).ruleset, LIST);
    let long = "é".repeat(50_000);
    let reasons =
        [r"\nadd table inet stray\n", r"\r\u0000\u2028\u202e", r#"\" } ; add table inet stray #"#, r"\\", &long];
    for (reason, name) in reasons.iter().zip(["a\nadd table inet stray\n#.pol", "b\\", "\"c", "d", "e"]) {
        let name = format!("{name}.pol");
        let scratch = Scratch::new();
        scratch.write(&name, format!("allow udp # one\r\n\"192.0.2.1:53\"\nbecause \"{reason}\""));
        scratch.polc(&["build", &name, BUILD[2], BUILD[3]]).success();
        let ruleset = scratch.read("polc-out/ruleset.nft");
        assert!(ruleset.contains("allow udp"));
        assert!(ruleset.chars().all(|c| matches!(c, '\n' | '\t') || !polc_syntax::text::is_invisible(c)));
        assert_eq!(topology::with_ruleset(&ruleset, LIST), plain);
    }
}

#[test]
#[ignore = "needs nft, ip and user namespaces"]
fn an_interface_may_be_named_like_a_keyword_or_a_number() {
    topology::require_nft();
    for name in ["accept", "1", "0x10", "br-0123456789ab", "eth0.100", "_", "1.2.3.4", "a-"] {
        let listing = topology::with_ruleset(&Built::new("version 1", &["--iface", name]).ruleset, LIST);
        assert!(listing.contains(&format!("iifname \"{name}\" jump")), "{listing}");
        assert!(listing.contains(&format!("table inet polc_iface_{name} {{")), "{listing}");
    }
}

#[test]
#[ignore = "needs nft, ip and user namespaces"]
fn thousands_of_elements_load_and_filter() {
    let mut topology = Topology::new();
    let rule = |n: u32| {
        let port = 6000 + 2 * (n % 1500);
        format!("allow connect \"[2001:db8::{:x}]:{port}\"\n", 2 * (n / 1500) + 2)
    };
    let built = Built::new(&(0..3000).map(rule).collect::<String>(), &[]);
    assert_eq!(built.ruleset.lines().filter(|line| line.ends_with(',')).count(), 3000);
    topology.load(Form::Namespace.table_node(), &built.ruleset);
    for (endpoint, answer) in [("2]:8000", "open"), ("4]:8000", "open"), ("3]:8000", "refused"), ("4]:8001", "refused")]
    {
        topology.at(Node::Sandbox).expect(&format!("tcp [2001:db8::{endpoint}"), answer);
    }
}

#[test]
fn ranges_that_cross_too_often_are_refused() {
    let rule = |n: u32| format!("allow udp \"[2001:db8::{:x}]:*\", \"**:{}\"\n", 2 * n, 2 * n);
    try_build(&(1..1500).map(rule).collect::<String>(), &[]).expect_code(2).says("the limit for nftables");
}
