use super::Built;
use crate::support::seeded;

const FILE: &str = "ruleset.nft";
const POLICY: &str = r#"allow connect "192.0.2.0/24:5432", "[2001:db8::/32]:443"
deny connect "192.0.2.9"
allow udp "192.0.2.53:53"
allow listen 8080
waive gap nftables udp "127.0.0.11:53" because "containers start with --dns"
"#;
const DEPLOYMENTS: [&str; 4] = ["", " --uid 1000", " --iface agent0", " --iface agent0 --hook docker-user"];
const TCP: &str = "ip daddr . tcp dport @tcp4 accept";

fn built(deployment: &str) -> Built {
    Built::new(POLICY, &format!("--target nftables{deployment}"))
}

#[test]
fn equivalent_rulesets_hold() {
    for built in DEPLOYMENTS.map(built) {
        let text = String::from_utf8(built.bytes(FILE)).unwrap();
        built
            .with_bytes(
                FILE,
                text.replace('\t', "  ").replace("accept\n", "accept # why\n\n").replace("outbound", "leaving"),
            )
            .holds();
        built.with_text(FILE, "192.0.2.0-192.0.2.8 . 5432", "192.0.2.8 . 5432, 192.0.2.0/29 . 5432").holds();
        let spelt_out =
            "ip daddr 192.0.2.9 tcp dport 5432 drop; tcp dport { 5432 } ip daddr 192.0.2.0/24 counter accept";
        built.with_text(FILE, TCP, spelt_out).holds();
        built.with_text(FILE, "@udp6 accept\n\t\tgoto refuse", "@udp6 accept\n\t\tgoto refuse\naccept").holds();
    }
}

#[test]
fn one_request_more_or_less_is_shown_in_each_form() {
    for built in DEPLOYMENTS.map(built) {
        built
            .with_text(FILE, "192.0.2.0-192.0.2.8", "192.0.2.0-192.0.2.9")
            .shows("widens", "connect \"192.0.2.9:5432\"");
        built
            .with_text(FILE, "192.0.2.0-192.0.2.8", "192.0.2.0-192.0.2.7")
            .shows("narrows", "connect \"192.0.2.8:5432\"");
        built.with_text(FILE, "192.0.2.53 . 53", "192.0.2.53 . 53-54").shows("widens", "udp \"192.0.2.53:54\"");
        built.with_text(FILE, "\t8080,", "\t8080, 22,").shows("widens", "listen 22");
        let further = format!("ip6 daddr 2001:db9::1 tcp dport 22 accept\n{TCP}");
        built.with_text(FILE, TCP, &further).shows("widens", "connect \"[2001:db9::1]:22\"");
        let too_late = "tcp dport 5432 ip daddr 192.0.2.0/24 accept; ip daddr 192.0.2.9 drop";
        built.with_text(FILE, TCP, too_late).shows("widens", "connect \"192.0.2.9:5432\"");
        built.with_text(FILE, "jump outbound", "accept").shows("widens", "connect \"100.201.77.33:443\"");
    }
}

#[test]
fn what_is_beyond_the_baseline_is_shown_as_a_packet() {
    let own = built("");
    own.with_text(FILE, TCP, &format!("meta l4proto icmp accept\n{TCP}")).says("widens", "icmp");
    own.with_text(FILE, " ip6 hoplimit 255", "").says("widens", "type 133");
    own.with_text(FILE, TCP, &format!("ct state established accept\n{TCP}")).says("widens", "established");
    own.with_text(FILE, "forward priority filter; policy drop", "forward priority 0; policy accept")
        .says("widens", "forward");
    built(" --uid 1000").with_text(FILE, "skuid 1000", "skuid 1001").shows("widens", "connect \"100.201.77.33:443\"");
}

#[test]
fn what_is_not_understood_is_unproved() {
    let built = built("");
    built.with_text(FILE, TCP, "meta mark 1 accept").says("unproved", "meta mark 1 accept");
    built.with_text(FILE, "table inet polc\n", "flush ruleset\ntable inet polc\n").says("unproved", "flush ruleset");
    built.with_text(FILE, "delete table inet polc\n", "").says("unproved", "earlier rules");
    built.with_text(FILE, "\tcounter denied", "\tflags dormant\n\tcounter denied").says("unproved", "dormant");
    built.with_text(FILE, "priority filter", "priority -300").says("unproved", "priority");
    built.with_text(FILE, TCP, "jump outbound").says("unproved", "loop");
}

#[test]
fn a_name_behind_a_granted_address_is_a_gap() {
    let built = Built::new(
        "allow connect \"192.0.2.0/24\"\ndeny connect \"evil.example\"\n",
        "--target nftables --accept-gaps",
    );
    built.run(&[]).expect_code(1).says("connect \"evil.example:443\" at \"192.0.2.0\"");
}

#[test]
fn a_random_further_element_holds_only_if_the_policy_grants_it() {
    let built = built("");
    let mutate = |(network, host, port): (u8, u8, u16)| {
        let request = format!("connect \"192.0.{network}.{host}:{port}\"");
        let report = built.with_text(
            FILE,
            TCP,
            &format!("ip daddr . tcp dport {{ 192.0.{network}.{host} . {port} }} accept\n{TCP}"),
        );
        match &*built.scratch.decisions(&["policy.pol"], std::slice::from_ref(&request))[0] {
            "allow" => report.holds(),
            _ => report.shows("widens", &request),
        }
        Ok(())
    };
    seeded(30).run(&(2..4_u8, 7..12_u8, 5432..5434_u16), mutate).unwrap();
}
