//! Every report of a policy full of hostile text has the structure that it has with a harmless one, and shows the text.

use std::collections::BTreeMap;

use polc_syntax::text::{self, quote};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use serde_json::{Value, json};

use super::hostile_policy::{HOSTILE, HostilePolicy, expect_same, filled, has_text, marked, with_strings};
use crate::browser::rendered;
use crate::process::json_lines;
use crate::support::{Scratch, require_programs, run_with_input};

/// Reads an output as its consumer would: into lines that tell its structure, and the strings that it shows.
type Reader = fn(&str) -> (String, Vec<String>);

/// Compares the output for each hostile policy with the output for its harmless twin.
fn compare(outputs: impl Fn(&HostilePolicy) -> Vec<(Reader, String)>) {
    let read = |hostile: &HostilePolicy| -> Vec<String> {
        let structure = |(reader, output): (Reader, String)| {
            let (structure, strings) = reader(&without_hashes(&output));
            assert!(strings.iter().any(|string| has_text(string)), "the text is not in {output}");
            for string in &strings {
                hostile.disarmed(string);
            }
            structure
        };
        outputs(hostile).into_iter().map(structure).collect()
    };
    let mut twins = BTreeMap::new();
    for hostile in HOSTILE.map(HostilePolicy::new) {
        let wanted: &Vec<String> = twins.entry(hostile.refused.clone()).or_insert_with(|| read(&hostile.twin()));
        for (place, (found, wanted)) in read(&hostile).iter().zip(wanted).enumerate() {
            expect_same(found, wanted, &format!("output {place} with {:?}", hostile.text));
        }
    }
}

/// A digest and a fingerprint differ with the text.
fn without_hashes(output: &str) -> String {
    let runs = output.split(|c: char| !c.is_ascii_hexdigit()).filter(|run| [32, 44].contains(&run.len()));
    runs.fold(output.to_owned(), |output, hash| output.replace(hash, "hash"))
}

fn terminal(output: &str) -> (String, Vec<String>) {
    // What a line starts with tells a reader what it is. The underlining of an excerpt moves with the text.
    let start = |line: &str| line.split(['Z', '─', '┬', '╰']).next().unwrap().trim_end().chars().take(4).collect();
    let starts: Vec<String> = output.lines().map(start).map(|it: String| it.trim_end().to_owned()).collect();
    (starts.join("\n") + "\n.", output.lines().map(str::to_owned).collect())
}

fn of_values(values: Value) -> (String, Vec<String>) {
    let strings = std::cell::RefCell::new(Vec::new());
    let blank = with_strings(&values, &|string| {
        strings.borrow_mut().push(string.to_owned());
        if has_text(string) { "text" } else { string }.to_owned()
    });
    let lines = format!("{blank:#}");
    let lines: Vec<&str> = lines.lines().filter(|line| !line.to_lowercase().contains("column\": ")).collect();
    (lines.join("\n"), strings.take())
}

fn json(output: &str) -> (String, Vec<String>) {
    of_values(json_lines(output).into())
}

/// A bare bracket would start a link, and a single brace a placeholder.
fn sarif(output: &str) -> (String, Vec<String>) {
    let plain = |message: &str| {
        let (mut characters, mut text) = (message.chars(), String::new());
        while let Some(c) = characters.next() {
            text.push(match c {
                '\\' => characters.next().filter(|next| r"\[]".contains(*next)).expect(message),
                '{' | '}' => characters.next().filter(|next| *next == c).expect(message),
                '[' | ']' => panic!("a link in {message}"),
                c => c,
            });
        }
        text
    };
    let decoded = |string: &str| match string {
        uri if uri.ends_with(".pol") && !uri.contains(' ') => {
            assert!(uri.chars().all(|c| c.is_ascii_alphanumeric() || "%/._-".contains(c)), "{uri}");
            percent_encoding::percent_decode_str(uri).decode_utf8().unwrap().into_owned()
        }
        message => plain(message),
    };
    of_values(with_strings(&serde_json::from_str::<Value>(output).unwrap()["runs"][0]["results"], &decoded))
}

/// As the runner splits and decodes a workflow command.
fn github(output: &str) -> (String, Vec<String>) {
    let command = |line: &str| {
        assert!(!line.contains("##["), "{line}");
        let (head, message) = line.strip_prefix("::").unwrap().split_once("::").unwrap();
        let (name, properties) = head.split_once(' ').unwrap();
        let data = |text: &str| text.replace("%0A", "\n").replace("%25", "%").replace("## [", "##[");
        let property = |property: &str| {
            let (key, value) = property.split_once('=').unwrap();
            let value = data(&value.replace("%3A", ":").replace("%2C", ","));
            json!([key, (!matches!(key, "col" | "endColumn")).then_some(value)])
        };
        let lines: Vec<String> = data(message).lines().map(str::to_owned).collect();
        json!([name, properties.split(',').map(property).collect::<Value>(), lines])
    };
    of_values(output.lines().map(command).collect())
}

/// The text may stand only in code, where GitHub makes no link or mention of it.
fn markdown(output: &str) -> (String, Vec<String>) {
    let (mut structure, mut strings, mut block) = (String::new(), Vec::new(), None);
    for event in Parser::new_ext(output, Options::all()) {
        match (event, &mut block) {
            (Event::Start(Tag::CodeBlock(kind)), _) => block = Some((format!("{kind:?}"), String::new())),
            (Event::Text(text), Some((_, lines))) => *lines += &text,
            (Event::End(TagEnd::CodeBlock), _) => {
                let (kind, lines) = block.take().unwrap();
                let (inner, shown) = if kind.contains("mermaid") { mermaid(&lines) } else { terminal(&lines) };
                structure += &format!("{kind}\n{inner}\n");
                strings.extend(shown);
            }
            (Event::Code(text), _) => {
                structure += "code\n";
                strings.push(text.to_string());
            }
            (other, _) => {
                assert!(!has_text(&format!("{other:?}")), "{other:?} is not code");
                structure += &format!("{other:?}\n");
            }
        }
    }
    (structure, strings)
}

/// A label holds only what Mermaid gives no meaning to, and entities.
fn mermaid(output: &str) -> (String, Vec<String>) {
    let decoded = |label: &str| {
        assert!(!label.contains(|c: char| "<>&`$*_\\:[]{}|@".contains(c)), "{label}");
        let mut pieces = label.split('#');
        let first = pieces.next().unwrap().to_owned();
        pieces.map(|piece| piece.split_once(';').unwrap()).fold(first, |text, (number, rest)| {
            format!("{text}{}{rest}", char::from_u32(number.parse().unwrap()).unwrap())
        })
    };
    let labels = output.split('"').skip(1).step_by(2).flat_map(|label| label.split("<br>"));
    (output.split('"').step_by(2).collect(), labels.map(decoded).collect())
}

/// The lines that Graphviz draws in each box.
fn dot(output: &str) -> (String, Vec<String>) {
    let drawing = run_with_input(std::process::Command::new("dot").arg("-Tjson"), output).success().json();
    let lines = |object: &Value| -> Value {
        object["_ldraw_"].as_array().unwrap().iter().filter_map(|step| step.get("text")).cloned().collect()
    };
    of_values(["objects", "edges"].iter().flat_map(|key| drawing[key].as_array().unwrap()).map(lines).collect())
}

/// A page as a browser writes it out again, with every `<` of a text escaped.
fn html(page: &str) -> (String, Vec<String>) {
    let pieces: Vec<_> = page.split('<').skip(1).map(|piece| piece.split_once('>').unwrap()).collect();
    assert!(pieces.iter().all(|(tag, _)| !has_text(tag)));
    let text = |text: &str| text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
    let tags: Vec<&str> = pieces.iter().map(|(tag, _)| tag.split(' ').next().unwrap()).collect();
    (tags.join("\n"), pieces.iter().map(|(_, it)| text(it)).collect())
}

/// What a command prints in each of these formats, having ended with this code.
fn formats(hostile: &HostilePolicy, command: &[&str], code: i32, formats: &[(&str, Reader)]) -> Vec<(Reader, String)> {
    let output = |format| hostile.polc(&[command, &["--format", format]].concat()).expect_code(code).stdout;
    formats.iter().map(|(format, reader)| (*reader, output(*format))).collect()
}

fn diff(hostile: &HostilePolicy, readers: &[(&str, Reader)]) -> Vec<(Reader, String)> {
    hostile.scratch.write(&hostile.file("old.pol"), filled(r#"param given = "" allow read "/old/GLOB""#, hostile.text));
    formats(hostile, &["diff", &hostile.file("old.pol"), &hostile.file("wrong.pol")], 1, readers)
}

fn report(hostile: &HostilePolicy, readers: &[(&str, Reader)]) -> Vec<(Reader, String)> {
    formats(hostile, &["report", &hostile.policy(), "--target", "landlock,nftables,bwrap"], 0, readers)
}

#[test]
fn in_check() {
    let readers: [(_, Reader); 4] = [("human", terminal), ("json", json), ("sarif", sarif), ("github", github)];
    compare(|hostile| formats(hostile, &["check", &hostile.file("wrong.pol")], 1, &readers));
}

#[test]
fn in_explain_and_replay() {
    compare(|hostile| {
        let (policy, text) = (hostile.policy(), marked(hostile.text));
        #[rustfmt::skip]
        let requests = [
            r#"read "/srv/RAW""#, r#"read "./RAW/key""#, r#"read "/opt/RAW""#, r#"read "/none/RAW""#, r#"env "xRAW""#,
            r#"read "/of/task""#, r#"read "/of/tool""#, r#"call t {"s": "RAW"}"#, r#"call t {"xRAW": 1}"#,
            r#"call opens {"kind": "xRAW"}"#, r#"call "xRAW""#, r#"connect "a.example:443" from "/xRAW""#,
        ]
        .map(|request| filled(request, hostile.text));
        let events = [
            json!({"type": "message", "id": text, "role": "user", "text": text}),
            json!({"type": "call", "id": format!("1{text}"), "tool": "t", "args": {"s": text}, "agent": text}),
            json!({"type": "call", "id": "2", "tool": format!("x{text}"), "args": {&text: 1}, "session": text}),
            json!({"type": "request", "id": "3", "request": requests[1]}),
        ];
        hostile.scratch.write(&hostile.file("jsonl"), events.map(|event| format!("{event}\n")).concat());
        let readers: [(_, Reader); 2] = [("human", terminal), ("json", json)];
        let explain = |(format, reader): (&str, Reader)| {
            let command = ["explain", "--format", format, &policy, "-"];
            (reader, hostile.polc_with_input(&command, &requests.join("\n")).success().stdout)
        };
        [readers.map(explain).into(), formats(hostile, &["replay", &policy, &hostile.file("jsonl")], 1, &readers)]
            .concat()
    });
}

#[test]
fn in_diff() {
    compare(|hostile| diff(hostile, &[("human", terminal), ("json", json), ("markdown", markdown)]));
}

#[test]
#[ignore = "needs dot"]
fn in_the_graph() {
    require_programs(&["dot"]);
    let readers: [(_, Reader); 3] = [("dot", dot), ("mermaid", mermaid), ("json", json)];
    compare(|hostile| formats(hostile, &["graph", &hostile.policy()], 0, &readers));
}

#[test]
fn in_the_report() {
    compare(|hostile| report(hostile, &[("json", json), ("markdown", markdown)]));
}

#[test]
fn in_the_summary_of_a_build_and_in_verify() {
    compare(|hostile| {
        let (policy, text) = (hostile.policy(), marked(hostile.text));
        let (out, task) = (format!("./{text}"), format!("--task={text}"));
        let build = ["build", &policy, "--target", "landlock,monitor,bwrap", "--abi=2", &task, "--out", &out];
        let refusal = hostile.polc(&build).expect_code(1).stderr;
        let summary = hostile.polc(&[&build[..], &["--accept-gaps", "--", &text]].concat()).success().stdout;
        let ruleset = hostile.scratch.read(&format!("{out}/landlock.json"));
        hostile.scratch.write(&format!("{out}/landlock.json"), ruleset.replace("/srv/", "/other/"));
        hostile.scratch.write(&format!("{out}/bwrap/{text}"), "");
        let verified = formats(hostile, &["verify", &policy, &out], 1, &[("human", terminal), ("json", json)]);
        [vec![(terminal as Reader, refusal), (terminal, summary)], verified].concat()
    });
}

/// The browser is slow to start, so it reads all the pages as one. Markup that escaped would still show among them.
#[test]
#[ignore = "needs chromium"]
fn in_a_browser() {
    require_programs(&["chromium"]);
    let pages = |hostile: &HostilePolicy| -> String {
        let both = [diff(hostile, &[("html", html)]), report(hostile, &[("html", html)])];
        both.concat().into_iter().map(|(_, page)| page).collect::<String>() + "<hr>"
    };
    let specimens = HOSTILE.map(HostilePolicy::new);
    let kinds: BTreeMap<_, _> = specimens.iter().map(|hostile| (&hostile.refused, hostile)).collect();
    let twins: Vec<HostilePolicy> = kinds.values().map(|hostile| hostile.twin()).collect();
    let shown =
        rendered(&Scratch::new(), &format!("<hr>{}", twins.iter().chain(&specimens).map(pages).collect::<String>()));
    let shown: Vec<&str> = shown.split("<hr>").skip(1).collect();
    assert_eq!(shown.len(), twins.len() + specimens.len() + 1);
    for (hostile, page) in specimens.iter().zip(&shown[twins.len()..]) {
        let twin = twins.iter().position(|twin| twin.refused == hostile.refused).unwrap();
        let ((found, strings), (wanted, _)) = (html(page), html(shown[twin]));
        expect_same(&found, &wanted, hostile.text);
        assert!(strings.iter().filter(|string| has_text(&hostile.disarmed(string))).count() > 20);
    }
}

/// What is imported decides as the file does, whatever its strings and its name would be in the language.
#[test]
fn in_an_import() {
    for hostile in HOSTILE.map(|text| HostilePolicy::without(text, [].into())) {
        let (text, file) = (marked(hostile.text), hostile.file("json"));
        let places = [format!("/srv/{text}"), format!("/srv/{text}/key")];
        let policy = json!({"version": 1, "filesystem_policy": {"read_only": [places[1]], "read_write": [places[0]]}});
        let settings = json!({"permissions": {"allow": ["Bash(ls)"]}, "env": {&text: "1"}, &text: 1});
        for (format, document) in [("openshell", policy), ("claude-code", settings)] {
            hostile.scratch.write(&file, text::json(&document, false));
            let imported = hostile.polc(&["import", &file, "--from", format]).success();
            hostile.scratch.write("imported", &imported.stdout);
            let requests = places.clone().map(|place| format!("write {}", quote(&place)));
            let answers = |arguments: &[&str]| hostile.scratch.decisions(arguments, &requests);
            assert_eq!(answers(&["imported", "--from", "pol"]), answers(&[&file, "--from", format]), "{imported:?}");
            assert_eq!(answers(&[&file, "--from", format])[0] == "allow", format == "openshell");
            assert!(imported.stderr.lines().all(|line| line.starts_with("not carried over: ")), "{imported:?}");
        }
    }
}
