//! A command's option that is restricted in one position or one order only.

use polc_core::pattern::{self, Language};

/// Commands whose options end at the first operand: what follows belongs to a script or to another command.
#[rustfmt::skip]
const ORDERED: &[&str] = &[
    "awk", "bash", "bun", "dash", "deno", "docker", "docker compose", "docker exec", "docker run", "env", "fish", "git",
    "java", "kill", "node", "npx", "perl", "php", "podman", "podman exec", "podman run", "python", "python2", "python3",
    "ruby", "sh", "sudo", "xargs", "zsh",
];
/// Programs that read `-ab` as `-a -b`. Others, such as `find` and `go`, have long options with one dash.
const CLUSTERING: &[&str] = &[
    "chgrp", "chmod", "chown", "cp", "curl", "docker", "git", "grep", "kubectl", "ln", "ls", "mv", "podman", "rm",
    "rsync", "scp", "sed", "tar", "wget",
];
/// For the suggestion: the other names of some options that are often restricted.
const SYNONYMS: &[(&str, &[&str])] = &[
    ("git branch", &["-d", "--delete"]),
    ("git clean", &["-f", "--force"]),
    ("git commit", &["-n", "--no-verify"]),
    ("git push", &["-d", "--delete"]),
    ("git push", &["-f", "--force"]),
    ("rm", &["-f", "--force"]),
    ("rm", &["-r", "-R", "--recursive"]),
];
const LONGEST_CLUSTER: usize = 3;

/// The commands that a pattern misses though they have the same options, and the patterns to write instead.
pub fn missed(written: &str) -> Option<(Language, Vec<String>)> {
    let (mut missed, mut better) = (Vec::new(), Vec::new());
    for alternative in pattern::alternatives(written).filter(|_| !written.contains(['\'', '"', '\\']))? {
        let words: Vec<&str> = alternative.split_whitespace().collect();
        match rearranged(&words) {
            Some((commands, patterns)) => {
                missed.extend(commands);
                better.extend(patterns);
            }
            None => better.push(alternative),
        }
    }
    let mut seen = std::collections::HashSet::new();
    better.retain(|pattern| seen.insert(pattern.clone()));
    let commands = match &missed[..] {
        [] => return None,
        [only] => only.clone(),
        _ => format!("{{{}}}", missed.join(",")),
    };
    Some((pattern::commands(&commands).ok()?, better))
}

/// Patterns for the commands that these words miss, and the patterns that would match them all.
fn rearranged(words: &[&str]) -> Option<(Vec<String>, Vec<String>)> {
    let is_option = |word: &&str| word.starts_with('-') && !matches!(*word, "-" | "--");
    let at = words.iter().position(is_option).filter(|at| *at > 0)?;
    let (option, is_anywhere) = (words[at], words[..at].contains(&"**"));
    let command = words[..at].strip_suffix(&["**"]).unwrap_or(&words[..at]).join(" ");
    if ORDERED.contains(&&*command) || words.iter().any(|word| word.contains(',')) {
        return None;
    }
    let rest = words[at + 1..].strip_suffix(&["**"]).unwrap_or(&words[at + 1..]);
    let spelt = |gap: &str, options: &str| [&[&*command, gap, options][..], rest, &["**"]].concat().join(" ");

    let letters: Vec<char> = option.chars().skip(1).collect();
    let is_cluster = CLUSTERING.contains(&words[0])
        && (2..=LONGEST_CLUSTER).contains(&letters.len())
        && letters.iter().all(char::is_ascii_alphabetic)
        && letters.windows(2).all(|pair| pair[0] != pair[1]);
    let mut spellings = vec![option.to_owned()];
    if is_cluster {
        let orders = permutations(&letters);
        let apart = |order: &String| order.chars().map(|letter| format!("-{letter}")).collect::<Vec<_>>().join(" ** ");
        spellings = orders.iter().map(|order| format!("-{order}")).chain(orders.iter().map(apart)).collect();
    }
    let mut missed: Vec<String> = spellings[1..].iter().map(|other| spelt("", &other.replace(" **", ""))).collect();
    if !is_anywhere {
        missed.push(spelt("[a-z]* **", option));
    }
    if missed.is_empty() {
        return None;
    }
    let mut better =
        vec![spelt("**", &if is_cluster { format!("{{{}}}", spellings.join(",")) } else { option.to_owned() })];
    let synonyms = SYNONYMS.iter().filter(|(of, names)| *of == command && names.contains(&option));
    better.extend(synonyms.flat_map(|(_, names)| *names).filter(|name| **name != option).map(|name| spelt("**", name)));
    Some((missed, better))
}

/// The given order comes first.
fn permutations(letters: &[char]) -> Vec<String> {
    if letters.is_empty() {
        return vec![String::new()];
    }
    let starting_with = |(at, first): (usize, &char)| {
        let others = [&letters[..at], &letters[at + 1..]].concat();
        permutations(&others).into_iter().map(|rest| format!("{first}{rest}")).collect::<Vec<_>>()
    };
    letters.iter().enumerate().flat_map(starting_with).collect()
}
