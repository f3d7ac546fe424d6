//! The summary of refusals that is printed at the end of a run.

use indexmap::{IndexMap, IndexSet};
use polc_core::request::Request;
use polc_syntax::text::{count, shorten, visible};

use super::redact::Redactor;

const MAX_KEPT: usize = 10;
const MAX_GRANTABLE: usize = 500;

#[derive(Default)]
pub struct Summary {
    /// How often each request was refused for each reason.
    kept: IndexMap<(String, String), usize>,
    others: usize,
    /// The latest requests that a line in the policy may allow, in full.
    grantable: IndexSet<String>,
}

impl Summary {
    pub fn add(&mut self, redactor: &Redactor, request: &str, reason: &str) {
        let shown = |text, most| visible(&shorten(&redactor.text(text), most));
        let key = (shown(request, 120), shown(reason, 300));
        // A new reason is worth a line, however many requests share an earlier one.
        let is_new_reason = self.kept.len() < 2 * MAX_KEPT && self.kept.keys().all(|(_, reason)| *reason != key.1);
        if self.kept.len() < MAX_KEPT || is_new_reason || self.kept.contains_key(&key) {
            *self.kept.entry(key).or_default() += 1;
        } else {
            self.others += 1;
        }
    }

    /// Remembers a request for [`Self::grantable`], unless it holds a secret. The latest are kept, since a command stops
    /// at the refusal that matters.
    pub fn add_grantable(&mut self, redactor: &Redactor, request: &Request) {
        let text = request.to_string();
        if redactor.find(&text).is_empty() && self.grantable.insert(text) && self.grantable.len() > MAX_GRANTABLE {
            self.grantable.shift_remove_index(0);
        }
    }

    pub fn grantable(&self) -> Vec<String> {
        self.grantable.iter().cloned().collect()
    }

    pub fn total(&self) -> usize {
        self.kept.values().sum::<usize>() + self.others
    }

    /// `None` if nothing was refused.
    pub fn lines(&self, who: &str) -> Option<String> {
        self.listed(format!("{who} refused {}", count(self.total(), "request")), "polc audit show --decision deny")
    }

    /// Like [`Self::lines`], for requests that were allowed and then failed.
    pub fn lines_of_failures(&self) -> Option<String> {
        self.listed(format!("{} failed", count(self.total(), "granted request")), "polc audit show")
    }

    /// `command` is what lists them all.
    fn listed(&self, heading: String, command: &str) -> Option<String> {
        let mut lines = vec![heading];
        for ((what, reason), times) in &self.kept {
            let times = if *times > 1 { format!(" ({times} times)") } else { String::new() };
            lines.push(if reason.contains(what) {
                format!("  {reason}{times}")
            } else {
                format!("  {what}: {reason}{times}")
            });
        }
        if self.others > 0 {
            lines.push(format!("  and {} more, which `{command}` lists", self.others));
        }
        (self.total() > 0).then(|| lines.join("\n"))
    }
}
