//! The `prompt` target.

use super::Fixture;

#[test]
fn the_note_tells_of_its_own_scope_and_claims_to_enforce_nothing() {
    let policy = "allow read \"./docs\"\ntool refund(n: int)\nallow call refund\nask call refund if args.n > 9 because \"it costs\"\n\
        deny read \"./docs/hr\"\ntask release { allow call deploy }";
    let fixture = Fixture::new("prompt", policy, &[]);
    fixture.build(&[]).success().says("Not enforced by this build");
    let note = fixture.text("note.md");
    let order =
        ["You may:", "- read `./docs`", "A person", "`refund`, in some cases: `it costs`", "may not:", "`./docs/hr`"];
    assert!(order.map(|text| note.find(text).expect(text)).is_sorted() && !note.contains("deploy"), "{note}");
    assert!(fixture.coverage_entries().iter().all(|(.., entry)| entry["status"] == "elsewhere"));
    fixture.build(&["--task", "release"]).success();
    assert!(fixture.text("note.md").contains("`deploy`"));
}

#[test]
fn the_note_stays_short() {
    let fixture =
        Fixture::new("prompt", &(0..1_000).map(|number| format!("allow call t{number}\n")).collect::<String>(), &[]);
    fixture.build(&[]).success();
    assert!(fixture.text("note.md").len() < 2_000 && fixture.text("note.md").contains("and 961 more"));
}
