//! What the formatter makes of a text, and that it keeps the meaning.

use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;

use crate::support::{POLC, Scratch, repository, run_with_input, seeded};

#[track_caller]
fn formats(before: &str, after: &str) {
    for text in [before, after] {
        assert_eq!(run_with_input(Scratch::new().command(POLC).args(["fmt", "-"]), text).success().stdout, after);
    }
}

#[test]
fn tokens_are_spaced_by_their_place_in_the_grammar() {
    formats(
        r#"tool  t ( a ? :[ string ] ,b:"x"|"y" , .. )does read,write args . a{allow listen 80-90,443}
deny call t if not(args.a [ - 1 ]==""or  min(1,2)- -3>0),count{X in[1,2],X not   in [ ]}>0
sandbox{user 1000 : 1000 cpus 2     files 9}
task idle { }
test "a"{expect deny syscall socket ( 1|2,3 ) given call t{ "a" :[ 1,{ } ] }returns null}"#,
        r#"tool t(a?: [string], b: "x" | "y", ..) does read, write args.a { allow listen 80-90, 443 }
deny call t if not (args.a[-1] == "" or min(1, 2) - -3 > 0), count { X in [1, 2], X not in [] } > 0
sandbox { user 1000:1000  cpus 2     files 9 }
task idle {}
test "a" { expect deny syscall socket(1 | 2, 3)  given call t {"a": [1, {}]} returns null }
"#,
    );
}

#[test]
fn assertions_and_steps_on_history_are_laid_out_like_the_rest() {
    formats(
        r#"assert  invariant not(p(X),q(X)),
sum N{p(N)}<=9
because "x"
assert possible  call t if(p(1)or q(1))
test "a"{
given  label"l"
given result  of call t{ "a":1 }fails"no"
}"#,
        r#"assert invariant not (p(X), q(X)),
  sum N { p(N) } <= 9
  because "x"
assert possible call t if (p(1) or q(1))
test "a" {
  given label "l"
  given result of call t {"a": 1} fails "no"
}
"#,
    );
}

#[test]
fn lines_are_indented_and_blank_ones_thinned() {
    formats(
        "\n\n\ttask a\n  {\n\n\t\tlet l = [\n\"a\", \t\n# more\n\"b\"\n    ]\n\n\n\n# why\ndeny call t\nif p(X),\n(q(X)\nor r(X))\n\
         # said\nbecause \"x\"\n# last  \n\n }\n\n",
        r#"task a
{
  let l = [
    "a",
    # more
    "b"
  ]

  # why
  deny call t
    if p(X),
       (q(X)
        or r(X))
    # said
    because "x"
  # last
}
"#,
    );
    formats("", "");
    formats(" \n #only", "#only\n");
}

#[test]
fn columns_that_the_author_lined_up_stay_lined_up() {
    formats(
        r##"allow read "a","b","c" # one
deny  read "d"         # two
                       # goes on
ask      read "e"# alone

allow read "f"	# tab
allow exec "g"	# stops
"##,
        r#"allow read "a", "b", "c"  # one
deny  read "d"            # two
                          # goes on
ask read "e"  # alone

allow read "f"  # tab
allow exec "g"  # stops
"#,
    );
}

#[test]
fn a_text_that_would_read_differently_is_refused() {
    let format = |text| run_with_input(Scratch::new().command(POLC).args(["fmt", "-"]), text);
    format("rule r(X) if X = total-1").success();
    assert_eq!(format("rule r(X) if X = sum-1").expect_code(2).says("would read differently").stdout, "");
}

fn files_in(directory: &Path, extension: &str) -> Vec<PathBuf> {
    let mut entries: Vec<PathBuf> = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    entries.sort();
    let within = |path: PathBuf| if path.is_dir() { files_in(&path, extension) } else { vec![path] };
    entries.into_iter().flat_map(within).filter(|path| path.extension().is_some_and(|it| it == extension)).collect()
}

#[test]
fn the_standard_library_and_the_page_on_style_are_formatted() {
    let scratch = Scratch::with_policy(&super::blocks(&repository().join("docs/editor.md"), "pol")[0]);
    scratch.polc(&["fmt", "--check", "policy.pol", repository().join("lang/core/std").to_str().unwrap()]).success();
    scratch.polc(&["check"]).success();
}

fn policies() -> Vec<String> {
    let files =
        ["examples", "lang/core/std", "lang/tests/meaning"].map(|name| files_in(&repository().join(name), "pol"));
    let pages = files_in(&repository().join("docs"), "md");
    let files = files.into_iter().flatten().map(|path| fs::read_to_string(path).unwrap());
    files.chain(pages.iter().flat_map(|page| super::blocks(page, "pol"))).collect()
}

/// Strings, comments, runs of blanks and single characters. This shares no code with the formatter.
fn pieces(mut text: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    while let Some(first) = text.chars().next() {
        let mut is_escaped = true;
        let closes = |c: char| {
            let closes = c == '"' && !is_escaped;
            is_escaped = c == '\\' && !is_escaped;
            closes
        };
        let length = match first {
            '"' => text.find(closes).unwrap() + 1,
            '#' => text.find('\n').unwrap_or(text.len()),
            ' ' | '\t' | '\n' => text.len() - text.trim_start().len(),
            _ => first.len_utf8(),
        };
        pieces.push(&text[..length]);
        text = &text[length..];
    }
    pieces
}

/// With other blanks and more comments wherever the grammar allows them. JSON takes no comments, so a test gets them
/// between its steps only.
fn disturbed(policy: &str, choices: &[u8]) -> String {
    const BLANKS: [&str; 8] = [" ", " ", " ", "   ", "\t", "\n", " \n\n\n      ", "\n\t"];
    let (mut text, mut choices) = (String::new(), choices.iter().map(|choice| usize::from(*choice)).cycle());
    let (pieces, mut is_in_test) = (pieces(policy), false);
    for (place, piece) in pieces.iter().enumerate() {
        let choice = choices.next().unwrap();
        let next = pieces[place + 1..].iter().take(7).copied().collect::<String>();
        if !piece.trim().is_empty() {
            let is_mark = matches!(*piece, "," | ")" | "]");
            text.extend([if is_mark && choice < 64 { BLANKS[choice % 8] } else { "" }, piece]);
            continue;
        }
        is_in_test |= next.starts_with("test ");
        let takes_comment = match is_in_test {
            true => next.starts_with("given ") || next.starts_with("expect "),
            false => !["not", "count", "min", "max", "first", "latest"].iter().any(|word| text.ends_with(word)),
        };
        if place > 0 && pieces[place - 1].starts_with('#') {
            text.push('\n');
        }
        if takes_comment && choice > 215 {
            text += &format!("{}# {place} \"é {{ # \t\n", BLANKS[choice / 3 % 8]);
        }
        text += BLANKS[choice % 8];
    }
    text
}

#[test]
fn any_spacing_is_formatted_once_and_for_all_with_its_comments_and_meaning() {
    let (policies, scratch) = (policies(), Scratch::new());
    let policies: Vec<&String> =
        policies.iter().filter(|it| !it.contains("import \"./") && !it.contains("within \"")).collect();
    assert!(policies.len() > 80, "{}", policies.len());
    let visible =
        |text: &str| pieces(text).into_iter().map(str::trim).filter(|it| !it.is_empty()).collect::<Vec<_>>().join("\n");
    let name = |place: usize| format!("all/{place}.pol");
    let check = |(choices, compared): (Vec<u8>, usize)| {
        let texts: Vec<String> = policies.iter().map(|policy| disturbed(policy, &choices)).collect();
        texts.iter().enumerate().for_each(|(place, text)| scratch.write(&name(place), text));
        scratch.polc(&["fmt", "all"]).success().says("formatted");
        scratch.polc(&["fmt", "--check", "all"]).success();
        for (place, text) in texts.iter().enumerate() {
            assert_eq!(visible(&scratch.read(&name(place))), visible(text));
        }
        for place in (compared..policies.len()).step_by(12) {
            scratch.write("original.pol", policies[place]);
            let diff = scratch.polc(&["diff", "--format", "json", "original.pol", &name(place)]).success();
            assert_eq!(diff.json()["verdict"], "equivalent", "{}", policies[place]);
        }
        Ok(())
    };
    let choices = prop::collection::vec(any::<u8>(), 50..400);
    seeded(6).run(&(choices, 0..12_usize).no_shrink(), check).unwrap();
}
