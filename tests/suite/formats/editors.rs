//! The grammar and the schema in `editors/`, held to the language by VS Code's tokenizer and by a validator.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use polc_core::policy::{Builtin, Function, Injection, Input, Isolation, Period, Resource, Verb};
use polc_syntax::text::Word;
use serde_json::{Value, json};

use super::Policy;
use crate::support::{repository, require, require_programs, run_with_input};

/// A token's text, and its scopes from the outermost in.
type Token = (String, Vec<String>);

fn read(name: impl AsRef<Path>) -> String {
    std::fs::read_to_string(repository().join(name)).unwrap()
}

fn files_beneath(directory: &str, extension: &str) -> Vec<PathBuf> {
    let entries = ignore::Walk::new(repository().join(directory)).map(|entry| entry.unwrap().into_path());
    entries.filter(|path| path.extension().is_some_and(|own| own == extension)).collect()
}

fn tokenize(texts: &[String]) -> Vec<Vec<Token>> {
    let packages = repository().join("target/mcp");
    let has_tokenizer = packages.join("node_modules/vscode-textmate").exists();
    require_programs(&["node"]);
    require(has_tokenizer, "npm's vscode-textmate");
    // Node looks for packages beside the script.
    let script = tempfile::Builder::new().suffix(".mjs").tempfile_in(packages).unwrap();
    std::fs::write(&script, read("tests/consumers/tokenize.mjs")).unwrap();
    let mut node = Command::new("node");
    node.arg(script.path()).arg(repository().join("editors/pol.tmLanguage.json"));
    serde_json::from_value(run_with_input(&mut node, &json!(texts).to_string()).success().json()).unwrap()
}

/// For each character but the line breaks: `s` in a string, `#` in a comment, and otherwise a blank. A JSON parser says
/// where a string ends, since the language's are JSON's.
fn strings_and_comments(text: &str) -> String {
    let mut marks = String::new();
    for mut rest in text.lines() {
        while let Some(first) = rest.chars().next() {
            let (mark, length) = match first {
                '#' => ("#", rest.len()),
                '"' => {
                    let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
                    strings.next().unwrap().unwrap();
                    ("s", strings.byte_offset())
                }
                _ => (" ", first.len_utf8()),
            };
            marks += &mark.repeat(rest[..length].chars().count());
            rest = &rest[length..];
        }
    }
    marks
}

#[test]
#[ignore = "needs node and vscode-textmate"]
fn strings_and_comments_are_where_the_language_has_them() {
    let files =
        ["examples", "lang/core/std", "lang/tests/meaning"].map(|directory| files_beneath(directory, "pol")).concat();
    let mut texts: Vec<String> = files.iter().map(read).collect();
    assert!(texts.len() > 30);
    let corners = r##"allow call "a#b", "c\\" # it's "open
        allow call "x \" # y"#z
        allow call "é😀" # end"##;
    Policy::named("p.pol", corners).decides("allow call \"a#b\"\nallow call \"x \\\" # y\"\nallow call \"é😀\"");
    texts.push(corners.to_owned());
    let tokenized = tokenize(&texts);
    for (text, tokens) in texts.iter().zip(tokenized) {
        let mark = |(token, scopes): &Token| {
            assert!(scopes.iter().all(|scope| !scope.starts_with("invalid")), "{token} in\n{text}");
            let kind = scopes.first().and_then(|scope| scope.split('.').next());
            let mark = if kind == Some("string") {
                "s"
            } else if kind == Some("comment") {
                "#"
            } else {
                " "
            };
            mark.repeat(token.chars().count())
        };
        assert_eq!(tokens.iter().map(mark).collect::<String>(), strings_and_comments(text), "{text}");
    }
}

#[test]
#[ignore = "needs node and vscode-textmate"]
fn every_word_of_the_language_is_known_to_the_grammar() {
    let pest = include_str!("../../../lang/syntax/src/grammar.pest");
    // Of the literals, the words are those in lower case. The one letter is that of an exponent.
    let is_word = |literal: &&str| literal.len() > 1 && literal.chars().all(|c| c.is_ascii_lowercase());
    let rules = pest.lines().filter(|line| !line.starts_with("//"));
    let mut words: BTreeSet<&str> = rules.flat_map(|line| line.split('"')).filter(is_word).collect();
    assert!(words.contains("unless") && words.contains("latest") && words.len() > 70, "{words:?}");
    words.extend(Verb::words().chain(Input::words()).chain(Period::words()).chain(Resource::words()));
    words.extend(Isolation::words().chain(Injection::words()));
    let calls = Builtin::words().chain(Function::words()).map(|name| format!("{name}("));
    let known: Vec<String> = words.iter().map(|word| (*word).to_owned()).chain(calls).collect();
    let names: Vec<String> = words.iter().map(|word| format!("{word}_x x-{word}")).collect();
    let tokenized = tokenize(&[&known[..], &names].concat());
    for (word, tokens) in known.iter().zip(&tokenized) {
        assert!(tokens[0].0 == word.trim_end_matches('(') && !tokens[0].1.is_empty(), "{word}: {tokens:?}");
    }
    for tokens in &tokenized[known.len()..] {
        assert!(tokens.iter().all(|(_, scopes)| scopes.is_empty()), "{tokens:?}");
    }
}

#[test]
#[ignore = "needs node and vscode-textmate"]
fn a_keyword_that_names_an_argument_is_none_and_an_open_string_ends_with_its_line() {
    let texts = ["tool a(test?: int)", "X.allow", "\"open\nallow"].map(str::to_owned);
    let tokenized = tokenize(&texts);
    let scope = |text: usize, word: &str| tokenized[text].iter().find(|(token, _)| token == word).unwrap().1.join(" ");
    assert_eq!(
        [scope(0, "test"), scope(1, "allow"), scope(2, "allow")],
        ["variable.parameter.pol", "variable.other.property.pol", "keyword.control.pol"]
    );
}

fn schema() -> Value {
    serde_json::from_str(&read("editors/policy.schema.json")).unwrap()
}

#[test]
fn the_extension_names_files_that_exist() {
    let manifest: Value = serde_json::from_str(&read("editors/package.json")).unwrap();
    assert_eq!(manifest["version"], env!("CARGO_PKG_VERSION"));
    let file = |kind: &str, key: &str| -> Value {
        serde_json::from_str(&read(format!("editors/{}", manifest["contributes"][kind][0][key].as_str().unwrap())))
            .unwrap()
    };
    assert_eq!(file("grammars", "path")["scopeName"], manifest["contributes"]["grammars"][0]["scopeName"]);
    assert_eq!(file("languages", "configuration")["comments"]["lineComment"], "#");
    assert_eq!([file("jsonValidation", "url"), file("yamlValidation", "url")], [schema(), schema()]);
}

/// What `check` reports on a file that is read as the native form.
fn native_findings(text: &str) -> Vec<Value> {
    let policy = Policy::new(text);
    let report = policy.scratch.polc(&["check", "--format", "json", "--from", "native", policy.name]).json();
    report["diagnostics"].as_array().unwrap().clone()
}

fn is_accepted(text: &str) -> bool {
    native_findings(text).iter().all(|finding| finding["severity"] != "error")
}

/// The YAML policies of the manual, and the strings in the tests of the native form that are YAML with keys.
fn written_policies() -> Vec<String> {
    let pages = files_beneath("docs", "md").into_iter().chain(["README.md", "editors/README.md"].map(PathBuf::from));
    let mut texts = Vec::new();
    for page in pages.map(read) {
        texts.extend(page.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap().to_owned()));
    }
    for source in ["native", "files"].map(|name| read(format!("tests/suite/formats/{name}.rs"))) {
        texts.extend(source.split("r#\"").skip(1).map(|rest| rest.split("\"#").next().unwrap().to_owned()));
        let string =
            |(at, _): (usize, &str)| serde_json::Deserializer::from_str(&source[at..]).into_iter().next()?.ok();
        texts.extend(source.match_indices('"').filter_map(string));
    }
    texts.retain(|text| serde_yaml::from_str(text).is_ok_and(|value: Value| value.is_object()));
    texts
}

#[test]
fn the_schema_accepts_the_policies_of_the_manual_and_the_tests() {
    let validator = jsonschema::validator_for(&schema()).unwrap();
    let accepted: Vec<String> = written_policies().into_iter().filter(|text| is_accepted(text)).collect();
    assert!(accepted.len() >= 10, "{accepted:#?}");
    for text in accepted {
        assert!(validator.is_valid(&serde_yaml::from_str(&text).unwrap()), "{text}");
    }
}

/// Each key of the schema with those above it, and what the schema says of it.
fn keys<'s>(schema: &'s Value, above: &[&'s str]) -> Vec<(Vec<&'s str>, &'s Value)> {
    let properties = schema["properties"].as_object().into_iter().flatten();
    let with_inner = |(key, inner): (&'s String, &'s Value)| {
        let path = [above, &[key.as_str()]].concat();
        let beneath = keys(inner, &path);
        [(path, inner)].into_iter().chain(beneath)
    };
    properties.flat_map(with_inner).collect()
}

fn nested(path: &[&str], value: Value) -> Value {
    path.iter().rev().fold(value, |value, key| json!({*key: value}))
}

#[test]
fn the_schema_and_polc_agree_on_every_key_and_type() {
    let schema = schema();
    let (validator, keys) = (jsonschema::validator_for(&schema).unwrap(), keys(&schema, &[]));
    let mut verdicts = BTreeSet::new();
    for (path, described) in &keys {
        assert!(described["description"].as_str().is_some_and(|text| text.ends_with('.')), "{path:?}");
        let (key, above) = path.split_last().unwrap();
        let item = match (path[0], *key) {
            (_, "listen") => json!(80),
            ("version", _) => json!(1),
            ("rules", _) => json!("allow call a"),
            ("syscalls", _) => json!("read"),
            ("capabilities", _) => json!("CHOWN"),
            _ => json!("a.example"),
        };
        let values = [item.clone(), json!([item]), json!(null), json!([]), json!({}), json!([[item]]), json!([null])];
        let mut documents: Vec<Value> = values.into_iter().map(|value| nested(path, value)).collect();
        documents.push(nested(above, json!({format!("{key}x"): null})));
        documents.extend((!above.is_empty()).then(|| nested(path, json!("all"))));
        for document in documents {
            // The other findings are about what a policy means.
            let is_malformed = |finding: &Value| {
                ["unknown-name", "type-mismatch", "invalid-value"].contains(&finding["code"].as_str().unwrap())
            };
            let is_well_formed = !native_findings(&document.to_string()).iter().any(is_malformed);
            assert_eq!(validator.is_valid(&document), is_well_formed, "{document}");
            verdicts.insert(is_well_formed);
        }
    }
    assert_eq!(verdicts.len(), 2);

    // polc lists a section's keys when it meets a strange one, which shows those that the schema lacks.
    for (path, section) in keys.iter().filter(|(_, it)| it.get("properties").is_some()).chain([&(Vec::new(), &schema)])
    {
        let findings = native_findings(&nested(path, json!({"zzzzzzzz": null})).to_string());
        let listed: BTreeSet<&str> = findings[0]["help"].as_str().unwrap().split('`').skip(1).step_by(2).collect();
        assert_eq!(listed, section["properties"].as_object().unwrap().keys().map(String::as_str).collect(), "{path:?}");
    }
}
