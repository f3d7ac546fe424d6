//! Runs z3 on queries, and counts where it agrees with polc.

use std::path::Path;
use std::process::Command;

use crate::support::{require_programs, run_with_input};

/// For each attempt: steps, which do not depend on the machine's load, and then seconds.
const LIMITS: [&str; 2] = ["rlimit=1000000", "-T:5"];
/// E-matching can loop on the events of a session.
const ATTEMPTS: [&str; 2] = ["smt.ematching=false", "smt.ematching=true"];

#[derive(Debug, PartialEq)]
pub struct Query {
    pub name: String,
    pub text: String,
}

impl Query {
    pub fn read(path: &Path) -> Self {
        Self { name: path.file_name().unwrap().display().to_string(), text: std::fs::read_to_string(path).unwrap() }
    }

    pub fn status(&self) -> &str {
        self.text.lines().find_map(|line| line.strip_prefix("(set-info :status ")?.strip_suffix(')')).unwrap()
    }

    /// z3 is not told the status.
    fn answer(&self) -> Option<String> {
        let script = self.text.replacen(&format!("(set-info :status {})", self.status()), "", 1);
        ATTEMPTS.iter().find_map(|option| {
            let output = run_with_input(Command::new("z3").args(["-in", option]).args(LIMITS), &script);
            match output.stdout.trim_end() {
                "unknown" | "timeout" => None,
                answer @ ("sat" | "unsat") => Some(answer.to_owned()),
                _ => panic!("{output:?}\n{}", self.text),
            }
        })
    }
}

#[derive(Default)]
pub struct Tally {
    /// Of the queries that polc calls `sat` and `unsat`: how many z3 confirms, and how many there are.
    sat: [usize; 2],
    unsat: [usize; 2],
    unknown: usize,
    pub contradicted: Vec<String>,
}

impl Tally {
    pub fn of(queries: &[Query]) -> Self {
        require_programs(&["z3"]);
        let (unknown, decided): (Vec<_>, Vec<_>) = queries.iter().partition(|it| it.status() == "unknown");
        // There is nothing to confirm in these, but z3 must be able to read them.
        let scripts: String = unknown.iter().map(|it| it.text.replace("\n(check-sat)\n", "\n(reset)\n")).collect();
        assert_eq!(run_with_input(Command::new("z3").args(["-in", "-T:60"]), &scripts).stdout, "");

        let mut tally = Self { unknown: unknown.len(), ..Self::default() };
        for query in decided {
            let [confirmed, all] = if query.status() == "sat" { &mut tally.sat } else { &mut tally.unsat };
            *all += 1;
            match query.answer() {
                Some(answer) if answer == query.status() => *confirmed += 1,
                Some(_) => tally.contradicted.push(query.text.clone()),
                None => {}
            }
        }
        tally
    }

    /// Fails unless z3 contradicts nothing, and confirms these percentages of polc's `unsat` and `sat`.
    #[track_caller]
    pub fn expect_confirmed(&self, [of_unsat, of_sat]: [usize; 2]) {
        assert!(self.contradicted.is_empty(), "z3 contradicts:\n{}", self.contradicted.join("\n"));
        println!("{} are unknown to polc", self.unknown);
        for (status, [confirmed, all], percent) in [("unsat", self.unsat, of_unsat), ("sat", self.sat, of_sat)] {
            println!("z3 confirms {confirmed} of {all} that are {status}");
            assert!(all > 0 && confirmed * 100 >= all * percent, "that is less than {percent}%");
        }
    }
}
