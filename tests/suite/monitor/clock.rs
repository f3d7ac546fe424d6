//! A wall clock that jumps refills no budget, extends no approval and delays no session.

use serde_json::{Value, json};

use super::{Process, call, hosted, polc};
use crate::support::{Scratch, run};

/// Adds the seconds in the file `clocks` to the wall clock and to the time since boot.
const SHIM: &str = r#"#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <time.h>
int clock_gettime(clockid_t id, struct timespec *time) {
    int result = ((int (*)(clockid_t, struct timespec *))dlsym(RTLD_NEXT, "clock_gettime"))(id, time);
    long wall, boot;
    FILE *file = id == CLOCK_REALTIME || id == CLOCK_BOOTTIME ? fopen("clocks", "r") : NULL;
    if (file && fscanf(file, "%ld %ld", &wall, &boot) == 2) time->tv_sec += id == CLOCK_REALTIME ? wall : boot;
    if (file) fclose(file);
    return result;
}"#;
const HOUR: i64 = 3_600;
const YEAR: i64 = 365 * 24 * HOUR;

struct Machine {
    scratch: Scratch,
    ids: std::cell::Cell<u32>,
}

impl Machine {
    fn new(policy: &str) -> Self {
        let scratch = Scratch::with_policy(policy);
        scratch.write("shim.c", SHIM);
        run(scratch.command("cc").args(["-shared", "-fPIC", "-o", "shim.so", "shim.c", "-ldl"])).success();
        Self { scratch, ids: 0.into() }
    }

    /// `passed` is the time that has really passed, and `error` how wrong the wall clock is. Each reboot takes the time
    /// since boot back.
    fn set(&self, passed: i64, error: i64, reboots: i64) {
        self.scratch.write("clocks", format!("{} {}", passed + error, passed + (9 - reboots) * YEAR));
    }

    fn start(&self, flags: &[&str]) -> Process {
        let mut command = hosted(&self.scratch, &["monitor"]);
        Process::start(command.args(flags).env("LD_PRELOAD", self.scratch.path("shim.so")))
    }

    fn ask(&self, monitor: &mut Process, tool: &str) -> Value {
        monitor.ask(call(self.ids.replace(self.ids.get() + 1), tool, json!({})))
    }
}

#[test]
fn a_budget_follows_the_time_that_has_really_passed() {
    let window = r#"deny call pay if count { called(E, "pay", _), happened(E, T), now - T < 1h } >= 2"#;
    for rule in ["limit call pay to 2 per hour", window] {
        let machine = Machine::new(&format!("allow call pay  {rule}"));
        let measured = [
            (0, 0, 0, "allow"),
            (60, YEAR, 0, "allow"),
            (120, YEAR, 0, "deny"),
            (180, 0, 0, "deny"),
            (2 * HOUR, 0, 0, "allow"),
            (2 * HOUR, -YEAR, 0, "allow"),
            (2 * HOUR + 60, 0, 0, "deny"),
            (4 * HOUR, 0, 0, "allow"),
        ];
        // The clock is wrong from a reboot on, and is put right with another. Then it is set back for good.
        let rebooted = [
            (4 * HOUR, -YEAR, 1, "allow"),
            (4 * HOUR + 60, 0, 2, "deny"),
            (6 * HOUR, 0, 3, "allow"),
            (6 * HOUR, 0, 3, "allow"),
            (6 * HOUR, -YEAR, 4, "deny"),
            (8 * HOUR, -YEAR, 4, "allow"),
        ];
        machine.set(0, 0, 0);
        let mut lasting = machine.start(&[]);
        for (passed, error, reboots, expected) in measured.into_iter().chain(rebooted) {
            machine.set(passed, error, reboots);
            for monitor in [&mut lasting, &mut machine.start(&["--state", "polc"])] {
                assert_eq!(machine.ask(monitor, "pay")["decision"], expected, "{rule}: {passed} {error} {reboots}");
            }
        }
    }
}

#[test]
fn no_approval_lasts_longer_for_a_clock_that_went_back() {
    let policy = "allow call wire with approval";
    for reboots in [0, 1] {
        let machine = Machine::new(policy);
        machine.set(0, YEAR, 0);
        let mut monitor = machine.start(&["--state", "polc"]);
        let ticket = machine.ask(&mut monitor, "wire")["ticket"].as_str().unwrap().to_owned();
        run(&mut polc(&machine.scratch, &["approve", "yes", &ticket, "--for", "10m"])).success();
        assert_eq!(monitor.ask(json!({"type": "ticket", "ticket": ticket}))["decision"], "allow");
        assert_eq!(machine.ask(&mut monitor, "wire")["decision"], "allow");
        machine.set(HOUR, 0, reboots);
        assert_eq!(machine.ask(&mut machine.start(&["--state", "polc"]), "wire")["decision"], "ask");
    }
}

#[test]
fn a_ticket_times_out_though_the_clock_went_back() {
    let policy = "approval owner { user \"somebody\"  timeout 10m }  allow call wire with approval by owner";
    for (passed, reboots, expected) in [(60, 0, "ask"), (HOUR, 0, "deny"), (HOUR, 1, "deny")] {
        let machine = Machine::new(policy);
        machine.set(0, 0, 0);
        let ticket = machine.ask(&mut machine.start(&["--state", "polc"]), "wire")["ticket"].clone();
        machine.set(passed, -YEAR, reboots);
        let outcome = machine.start(&["--state", "polc"]).ask(json!({"type": "ticket", "ticket": ticket}));
        assert_eq!(outcome["decision"], expected, "{outcome}");
    }
}
