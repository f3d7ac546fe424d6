//! Regions, as constraints on the fields of a request.

use polc_core::linux::{self, SyscallGroup};
use polc_core::pattern::host;
use polc_core::ranges::Ranges;
use polc_core::region::{Atom, Field, Region, Set};

use super::regex;
use super::script::Script;
use super::syntax::{call, joined};

pub(super) fn name(field: Field) -> String {
    match field {
        Field::Argument(index) => format!("request.argument{index}"),
        Field::Extra(index, like) => format!("{}{index}", name(*like)),
        _ => format!("request.{field:?}").to_lowercase(),
    }
}

pub(super) fn sort(field: Field) -> &'static str {
    match field {
        Field::Extra(_, like) => sort(*like),
        Field::Argument(_) => "(_ BitVec 64)",
        Field::Address | Field::Port | Field::Scheme | Field::Syscall | Field::Capability | Field::Case => "Int",
        Field::Path | Field::Program | Field::Host | Field::Method | Field::UrlPath | Field::SentPath => "String",
        Field::Name | Field::Command | Field::Text => "String",
    }
}

/// That a value is one that the field can have, such as a path in its normal form. `None` if all are.
pub(super) fn validity(field: Field, value: &str, script: &mut Script) -> Option<String> {
    let numbers = |numbers: Ranges| Some(among(value, &numbers));
    // A slash, and a name that is neither `.` nor `..`.
    let segment = |others: &str| {
        let any = format!("(re.union (str.to_re \".\") {others})");
        let start = format!("(re.union (re.++ (re.opt (str.to_re \".\")) {others}) (re.++ (str.to_re \"..\") {any}))");
        format!("(re.++ (str.to_re \"/\") {start} (re.* {any}))")
    };
    let texts = match field {
        Field::Extra(_, like) => return validity(*like, value, script),
        Field::Argument(_) | Field::Text => return None,
        Field::Address | Field::Case => return numbers(Ranges::all()),
        Field::Port => return numbers(host::all_ports()),
        Field::Scheme => return numbers(Ranges::between(0, 1)),
        Field::Syscall => return numbers(SyscallGroup::All.members()),
        Field::Capability => return numbers(Ranges::between(0, linux::CAPABILITIES.len() as u128 - 1)),
        Field::Path | Field::Program => {
            call("re.*", [segment(r#"(re.union (re.range "\u{1}" "-") (re.range "0" "\u{2ffff}"))"#)])
        }
        Field::UrlPath | Field::SentPath => {
            let others =
                r#"(re.union (re.range "!" "\u{22}") (re.range "$" "-") (re.range "0" ">") (re.range "@" "~"))"#;
            format!("(re.+ (re.union (str.to_re \"/\") {}))", segment(others))
        }
        // The last label is no number, or the name would be an address.
        Field::Host => {
            let label = r#"(re.+ (re.union (re.range "a" "z") (re.range "0" "9") (str.to_re "-") (str.to_re "_")))"#;
            let number = r#"(re.union (re.+ (re.range "0" "9")) (re.++ (str.to_re "0x") re.all))"#;
            format!("(re.opt (re.++ (re.* (re.++ {label} (str.to_re \".\"))) (re.diff {label} {number})))")
        }
        Field::Method => r#"(re.+ (re.union (re.range "A" "Z") (str.to_re "-") (str.to_re "_")))"#.to_owned(),
        Field::Name => r#"(re.+ (re.range "\u{1}" "\u{2ffff}"))"#.to_owned(),
        // A NUL leads each word.
        Field::Command => r#"(re.++ (str.to_re "\u{0}") re.all)"#.to_owned(),
    };
    Some(format!("(str.in_re {value} {})", script.share(&[], "RegLan", texts)))
}

/// That a request is in the region. `value_of` gives the expression for each of its fields.
pub(super) fn membership(
    region: &Region,
    script: &mut Script,
    value_of: &mut dyn FnMut(&mut Script, Field) -> String,
) -> String {
    let mut each = |parts: &[Region]| Vec::from_iter(parts.iter().map(|part| membership(part, script, value_of)));
    match region {
        Region::Const(value) => value.to_string(),
        Region::Not(inner) => call("not", each(std::slice::from_ref(inner))),
        Region::All(parts) => joined("and", "true", each(parts)),
        Region::Any(parts) => joined("or", "false", each(parts)),
        Region::Atom(Atom { field, set }) => {
            let value = value_of(script, *field);
            match set {
                Set::Texts(language) => format!("(str.in_re {value} {})", regex::of_language(language, script)),
                Set::Numbers(numbers) => among(&value, numbers),
                Set::Masked(mask, numbers) => {
                    let (bits, numbers) = (
                        format!("(bvand {value} #x{mask:016x})"),
                        numbers.intersection(&Ranges::between(0, u64::MAX.into())),
                    );
                    let range =
                        |(first, last)| format!("(and (bvule #x{first:016x} {bits}) (bvule {bits} #x{last:016x}))");
                    joined("or", "false", numbers.iter().map(range))
                }
            }
        }
    }
}

fn among(value: &str, numbers: &Ranges) -> String {
    let range = |(first, last)| {
        if first == last { format!("(= {value} {first})") } else { format!("(<= {first} {value} {last})") }
    };
    joined("or", "false", numbers.iter().map(range))
}
