//! The review as people see it.

use super::two;
use crate::browser::rendered;
use crate::support::{Scratch, require_programs};

const OLD: &str = r#"allow read "./customers"
label private read "./customers"
allow call refund, search
ask call refund
limit call search to 10 per minute
assert never connect "**"
"#;
const NEW: &str = r#"allow read "./customers" except "./customers/archive"
label private read "./customers"
allow call refund, search
limit call search to 100 per minute
task notify { allow http POST "https://chat.example/**" }
"#;

const HOSTILE: &str = r#"</td></table><script>document.title=1</script><img src=x onerror=document.title=1> `` ``` @team [a](https://b.example) \u202e\u001b"#;

fn hostile() -> Scratch {
    let text = HOSTILE.replace('[', "[[]");
    let new = format!(
        "allow read \"./{text}\" because \"{HOSTILE}\" # {HOSTILE}\ntask \"{HOSTILE}\" {{ allow call \"{text}\" }}\nwaive trifecta because \"\\\" {HOSTILE}\"\nallow call t ask call \"x{text}\""
    );
    let scratch = two("", "");
    scratch.write("<b>`.pol", new);
    scratch
}

fn review(scratch: &Scratch, new: &str, format: &str) -> String {
    scratch.polc(&["diff", "old.pol", new, "--format", format]).expect_code(1).stdout
}

#[test]
fn for_a_terminal_and_a_pull_request() {
    let scratch = two(OLD, NEW);
    insta::assert_snapshot!(format!(
        "{OLD}\n{NEW}\n{}\n{}",
        review(&scratch, "new.pol", "human"),
        review(&scratch, "new.pol", "markdown")
    ));
}

#[test]
fn a_users_text_stands_only_in_code() {
    let scratch = hostile();
    assert!(!review(&scratch, "<b>`.pol", "human").contains(['\u{1b}', '\u{202e}']));
    let comment = review(&scratch, "<b>`.pol", "markdown");
    let mut prose = String::new();
    for event in
        pulldown_cmark::Parser::new_ext(&comment, pulldown_cmark::Options::all()).scan(false, |is_code, event| {
            use pulldown_cmark::{Event, Tag, TagEnd};
            *is_code =
                matches!(event, Event::Start(Tag::CodeBlock(_))) || *is_code && event != Event::End(TagEnd::CodeBlock);
            Some((!*is_code && !matches!(event, Event::Code(_))).then_some(event))
        })
    {
        prose.extend(event.map(|event| format!("{event:?}")));
    }
    assert!(comment.contains("@team") && prose.contains("can now"));
    assert!(["script", "@team", "Html", "Link", "<b>"].iter().all(|word| !prose.contains(word)), "{prose}");
}

#[test]
fn a_long_comment_is_cut_and_says_so() {
    let task = |number| format!("task t{number}{} {{ allow call x{number} }}\n", "a".repeat(150));
    let comment = review(&two("", &(0..190).map(task).collect::<String>()), "new.pol", "markdown");
    assert!(comment.len() < 65_536 && comment.contains("cut short") && comment.contains("--accept"));
}

#[test]
#[ignore = "needs chromium"]
fn in_a_browser_hostile_strings_stay_text() {
    require_programs(&["chromium"]);
    let scratch = hostile();
    // Without the page's second line of defence, so that the first is what is tested.
    let page = review(&scratch, "<b>`.pol", "html").replace("Content-Security-Policy", "none");
    let shown = rendered(&scratch, &page);
    assert!(
        shown.contains("<title>polc: widens</title>")
            && shown.contains("&lt;script&gt;")
            && shown.contains("<g class=\"new\">")
    );
    assert!(["<script", "<img", "<b>", "\u{202e}"].iter().all(|markup| !shown.contains(markup)), "{shown}");
    assert!(rendered(&scratch, &page.replace("&lt;", "<").replace("&gt;", ">")).contains("<title>1</title>"));
}

#[test]
fn the_page_links_each_rule_to_its_line_and_marks_only_new_edges() {
    let page = review(&two(OLD, NEW), "new.pol", "html");
    let links: Vec<&str> = page.split("href=\"").skip(1).map(|rest| rest.split('"').next().unwrap()).collect();
    assert!(
        links.len() > 4
            && links.iter().all(|link| page.contains(&format!("id=\"{}\"", link.strip_prefix('#').unwrap())))
    );
    assert!(
        page.contains(">new: http<")
            && page.contains(">new: call<")
            && page.contains(">read<")
            && !page.contains(" src=")
    );
}
