//! Runs what the README, `docs/` and each `--help` show.
//!
//! | Block | Is |
//! |---|---|
//! | `pol`, or `yaml` with a version | a policy that passes `check` |
//! | `sh` | run in a [`project`], after the blocks above it on its page |
//! | `text` right after `sh` | lines of that block's output, in order; `…` stands for any text |
//! | any other `text` | perhaps a synopsis, whose flags `--help` must know |

#[cfg(target_os = "linux")]
mod project;

use std::fs;
use std::path::Path;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};

use crate::support::{Scratch, repository};

struct Page {
    name: String,
    text: String,
}

struct Block {
    language: String,
    text: String,
    follows_block: bool,
}

impl Page {
    fn blocks(&self) -> Vec<Block> {
        let events: Vec<Event> = Parser::new(&self.text).collect();
        let block = |(index, event): (usize, &Event)| {
            let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) = event else { return None };
            let lines = events[index + 1..].iter().map_while(|event| match event {
                Event::Text(text) => Some(&**text),
                _ => None,
            });
            let follows_block = events[..index].last() == Some(&Event::End(TagEnd::CodeBlock));
            Some(Block { language: language.to_string(), text: lines.collect(), follows_block })
        };
        events.iter().enumerate().filter_map(block).collect()
    }
}

/// Without the pages on the checks, whose examples are run where they are generated.
fn pages() -> Vec<Page> {
    let mut names = vec!["README.md".to_owned()];
    for directory in ["docs", "docs/targets", "editors"] {
        let files = fs::read_dir(repository().join(directory)).unwrap().map(|entry| entry.unwrap().file_name());
        names.extend(files.map(|file| format!("{directory}/{}", file.display())).filter(|name| name.ends_with(".md")));
    }
    names.sort();
    names.into_iter().map(|name| Page { text: fs::read_to_string(repository().join(&name)).unwrap(), name }).collect()
}

/// The `--help` of this command and of all beneath it.
fn helps(command: &[&str]) -> Vec<Page> {
    let text = Scratch::new().polc(&[command, &["--help"]].concat()).success().stdout;
    let listed = text.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help");
    let mut pages: Vec<Page> = names.flat_map(|name| helps(&[command, &[name]].concat())).collect();
    pages.push(Page { name: [&["polc"], command].concat().join(" "), text });
    pages
}

fn examples_in(help: &Page) -> Vec<&str> {
    help.text.lines().skip_while(|line| !line.starts_with("Example")).skip(1).map(str::trim).collect()
}

#[test]
fn every_policy_passes() {
    let mut count = 0;
    for page in pages() {
        for Block { language, text, .. } in page.blocks() {
            assert!(!language.is_empty(), "{} has a block with no language, which no test runs", page.name);
            if language == "pol" || language == "yaml" && text.lines().any(|line| line.starts_with("version:")) {
                let (scratch, name) = (Scratch::new(), format!("policy.{language}"));
                scratch.write(&name, text);
                let outcome = scratch.polc(&["check", &name]);
                assert_eq!(outcome.code, Some(0), "{}\n{}", page.name, outcome.stdout);
                count += 1;
            }
        }
    }
    assert!(count > 20);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| -> String {
        let kept =
            heading.trim_start_matches('#').trim().chars().filter(|it| it.is_alphanumeric() || " -_".contains(*it));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    for page in pages() {
        for event in Parser::new(&page.text) {
            let Event::Start(Tag::Link { dest_url: link, .. }) = event else { continue };
            let (file, heading) = link.split_once('#').unwrap_or((&link, ""));
            let here = repository().join(&page.name);
            let there = if file.is_empty() { here } else { here.parent().unwrap().join(file) };
            let has_heading = |path: &Path| {
                fs::read_to_string(path).unwrap().lines().any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            let is_sound = link.contains("://") || there.exists() && (heading.is_empty() || has_heading(&there));
            assert!(is_sound, "{} links to {link}", page.name);
        }
    }
}

#[test]
fn every_help_has_a_summary_and_an_example_of_its_command() {
    let helps = helps(&[]);
    assert!(helps.len() > 25);
    let listing = &helps.last().unwrap().text;
    for help in &helps {
        let is_listed = help.name.split(' ').count() != 2 || listing.contains(help.text.lines().next().unwrap());
        assert!(is_listed && !help.text.starts_with("Usage"), "{} has no summary", help.name);
        assert!(examples_in(help).iter().any(|example| example.contains(&help.name)), "{}", help.name);
    }
}

#[test]
fn every_synopsis_has_the_flags_of_its_command() {
    let (helps, mut count) = (helps(&[]), 0);
    for page in pages() {
        let blocks = page.blocks().into_iter().filter(|block| block.language == "text" && !block.follows_block);
        for synopsis in blocks.map(|block| block.text).collect::<String>().lines().filter(|it| it.starts_with("polc "))
        {
            let named = helps.iter().filter(|help| format!("{synopsis} ").starts_with(&format!("{} ", help.name)));
            let help = named.max_by_key(|help| help.name.len()).unwrap();
            assert_ne!(help.name, "polc", "{}: {synopsis}", page.name);
            let known: Vec<&str> = help.text.split([' ', ',', '\n']).collect();
            for flag in synopsis.split([' ', '[', ']']).filter(|word| word.starts_with("--") && *word != "--") {
                assert!(known.contains(&flag), "{}: {flag} in {synopsis}", page.name);
            }
            count += 1;
        }
    }
    assert!(count > 15);
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs ip, git, make, dot, bash, the MCP packages of npm, Landlock and user namespaces"]
fn every_command_on_a_page_works_and_prints_what_is_shown() {
    let mut failures = Vec::new();
    // The guide waits for a person, whom a test of its own plays.
    for page in pages().iter().filter(|page| page.name != "docs/guide.md") {
        let blocks = page.blocks();
        let mut scripts = blocks.iter().enumerate().filter(|(_, block)| block.language == "sh").peekable();
        if scripts.peek().is_none() {
            continue;
        }
        let project = project::Project::for_page(&page.name);
        for (index, script) in scripts {
            let shown = blocks.get(index + 1).filter(|next| next.follows_block && next.language == "text");
            let failure = project.failure_of(&script.text, shown.map(|shown| shown.text.as_str()));
            failures.extend(failure.map(|failure| format!("{}:\n{}{failure}", page.name, script.text)));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs ip, git, make, dot, bash, the MCP packages of npm, Landlock and user namespaces"]
fn every_example_in_a_help_works() {
    let mut failures = Vec::new();
    for help in helps(&[]) {
        let project = project::Project::for_page(&help.name);
        for example in examples_in(&help) {
            failures.extend(project.failure_of(example, None).map(|failure| format!("{example}\n{failure}")));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}
