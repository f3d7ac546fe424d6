//! The page, in a Markdown parser and in a browser.

use pulldown_cmark::{Event, Options, Parser, Tag};

use crate::browser::rendered;
use crate::support::{Scratch, require_programs};

const HOSTILE: &str = r#"allow read, write "/<script>document.title=1<|script>", "/a`b|c\n# d\u202e"
allow call "<img src=x>" with approval because "[x](https://a.example) @ops"
waive interpreter because "</td><script>document.title=1</script> | **b** [x](https://a.example)"
task t { allow connect "**" }"#;

fn page(format: &str) -> String {
    Scratch::with_policy(HOSTILE).polc(&["report", "--target", "bwrap,wasi", "--format", format]).success().stdout
}

#[test]
fn in_markdown_a_users_text_makes_no_markup_and_every_section_is_there() {
    let text = page("markdown");
    let is_markup =
        |event: &Event| matches!(event, Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Link { .. }));
    assert!(
        !Parser::new_ext(&text, Options::ENABLE_TABLES).any(|event| is_markup(&event)) && !text.contains('\u{202e}')
    );
    for part in [
        "certifies nothing",
        "## Blast radius",
        "## Graph",
        "ASI10",
        "## Coverage",
        "## Waivers",
        "no sandbox addresses",
    ] {
        assert!(text.contains(part), "{part}");
    }
}

#[test]
#[ignore = "needs chromium"]
fn in_a_browser_a_users_text_stays_text() {
    require_programs(&["chromium"]);
    // Without the page's second line of defence, so that the first is what is tested.
    let (scratch, page) = (Scratch::new(), page("html").replace("Content-Security-Policy", "none"));
    let shown = rendered(&scratch, &page);
    assert!(
        shown.contains("<title>polc report: policy.pol</title>")
            && shown.contains("&lt;script&gt;")
            && shown.contains("<svg")
    );
    assert!(["<script", "<img", "\u{202e}"].iter().all(|markup| !shown.contains(markup)), "{shown}");
    assert!(rendered(&scratch, &page.replace("&lt;", "<").replace("&gt;", ">")).contains("<script"));
}
