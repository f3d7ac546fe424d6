//! The direction of dependencies: between the crates, and between the modules of each crate.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;
use syn::visit::{self, Visit};
use syn::{Item, UseTree, Visibility};

use crate::support::{Output, Scratch, repository, run};

/// A path such as `crate::policy::Rule`. As the name of a module, it starts below the crate's root.
type Segments = Vec<String>;

/// What one source file defines and mentions, outside its `#[cfg(test)]` modules.
#[derive(Default)]
struct Module {
    definitions: BTreeSet<String>,
    /// The path that each `use` binds to a name. A glob has the name `*`.
    bindings: Vec<(String, Segments)>,
    /// The paths in private `use` items and in code. A re-export is no import.
    imports: Vec<Segments>,
    /// How many inline modules enclose the node that is being visited.
    depth: usize,
}

impl Module {
    /// Makes a path inside an inline module relative to the file.
    fn relative_to_file(&self, path: &[String]) -> Segments {
        let within_file = path.iter().take(self.depth).take_while(|segment| *segment == "super").count();
        path[within_file..].to_vec()
    }

    fn add_use(&mut self, prefix: &[String], tree: &UseTree, is_reexport: bool) {
        let (last, name) = match tree {
            UseTree::Path(path) => {
                return self.add_use(&[prefix, &[path.ident.to_string()]].concat(), &path.tree, is_reexport);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(prefix, tree, is_reexport);
                }
                return;
            }
            UseTree::Name(name) => (name.ident.to_string(), name.ident.to_string()),
            UseTree::Rename(rename) => (rename.ident.to_string(), rename.rename.to_string()),
            UseTree::Glob(_) => ("*".to_owned(), "*".to_owned()),
        };
        let path = self.relative_to_file(&[prefix, &[last]].concat());
        if !is_reexport {
            self.imports.push(path.clone());
        }
        self.bindings.push((name, path));
    }

    /// syn leaves a macro's arguments unparsed, so a path there is any run of words joined by `::`.
    fn add_paths_in(&mut self, mut cursor: syn::buffer::Cursor) {
        let mut path = Segments::new();
        let mut colons = 0;
        while let Some((token, rest)) = cursor.token_tree() {
            if cursor.punct().is_some_and(|(punct, _)| punct.as_char() == ':') {
                colons += 1;
            } else {
                if colons != 2 || cursor.ident().is_none() {
                    self.add_path(&std::mem::take(&mut path));
                }
                if cursor.ident().is_some() {
                    path.push(token.to_string());
                }
                if let Some((inside, ..)) = cursor.any_group() {
                    self.add_paths_in(inside);
                }
                colons = 0;
            }
            cursor = rest;
        }
        self.add_path(&path);
    }

    fn add_path(&mut self, path: &[String]) {
        if path.len() > 1 {
            self.imports.push(self.relative_to_file(path));
        }
    }
}

fn is_for_tests(item: &syn::ItemMod) -> bool {
    let mut conditions = item.attrs.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    conditions.any(|condition| {
        let text = condition.tokens.to_string().replace(' ', "");
        condition.path.is_ident("cfg") && (text == "test" || text.starts_with("all(test,"))
    })
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        let name = match item {
            Item::Const(item) => Some(&item.ident),
            Item::Enum(item) => Some(&item.ident),
            Item::Fn(item) => Some(&item.sig.ident),
            Item::Macro(item) => item.ident.as_ref(),
            Item::Static(item) => Some(&item.ident),
            Item::Struct(item) => Some(&item.ident),
            Item::Trait(item) => Some(&item.ident),
            Item::Type(item) => Some(&item.ident),
            _ => None,
        };
        self.definitions.extend(name.map(ToString::to_string));
        visit::visit_item(self, item);
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        if !is_for_tests(item) {
            self.depth += 1;
            visit::visit_item_mod(self, item);
            self.depth -= 1;
        }
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use(&[], &item.tree, !matches!(item.vis, Visibility::Inherited));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add_path(&path.segments.iter().map(|segment| segment.ident.to_string()).collect::<Segments>());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.add_paths_in(syn::buffer::TokenBuffer::new2(call.tokens.clone()).begin());
        visit::visit_macro(self, call);
    }

    /// `pub(in path)` imports nothing.
    fn visit_visibility(&mut self, _: &Visibility) {}
}

/// The source files of one crate, by module name.
struct Crate(BTreeMap<Segments, Module>);

impl Crate {
    /// Follows the `mod` declarations from the crate's root file.
    fn read(root: &Path) -> Self {
        let mut modules = BTreeMap::new();
        let mut pending = vec![(Segments::new(), root.to_owned())];
        while let Some((name, path)) = pending.pop() {
            let text = std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
            let file = syn::parse_file(&text).unwrap();
            for item in &file.items {
                let Item::Mod(declared @ syn::ItemMod { ident, content: None, .. }) = item else { continue };
                if is_for_tests(declared) {
                    continue;
                }
                let child = [&name[..], &[ident.to_string()]].concat();
                let stem = root.with_file_name(child.join("/"));
                // A module with a `#[path]` attribute has neither file, and is left out.
                if let Some(path) = [stem.with_extension("rs"), stem.join("mod.rs")].into_iter().find(|it| it.exists())
                {
                    pending.push((child, path));
                }
            }
            let mut module = Module::default();
            module.visit_file(&file);
            modules.insert(name, module);
        }
        Self(modules)
    }

    /// The module that defines what `path` names in `from`, or `None` if that is outside the crate.
    fn resolve(&self, from: &[String], path: &[String], depth: usize) -> Option<&Segments> {
        const MOST_REEXPORTS: usize = 4;
        let mut name = from.to_vec();
        for (index, segment) in path.iter().enumerate() {
            let child = [&name[..], std::slice::from_ref(segment)].concat();
            match segment.as_str() {
                "crate" => name.clear(),
                "super" => _ = name.pop(),
                "self" => {}
                _ if self.0.contains_key(&child) => name = child,
                _ if index == 0 => return None,
                _ => {
                    let module = &self.0[&name];
                    if segment == "*" || module.definitions.contains(segment) || depth > MOST_REEXPORTS {
                        break;
                    }
                    if let Some((_, path)) = module.bindings.iter().find(|(bound, _)| bound == segment) {
                        return self.resolve(&name, path, depth + 1);
                    }
                    let globs = module.bindings.iter().filter(|(bound, _)| bound == "*");
                    let mut sources = globs.filter_map(|(_, path)| self.resolve(&name, path, depth + 1));
                    match sources.find(|source| self.0[*source].definitions.contains(segment)) {
                        Some(source) => return Some(source),
                        None => break,
                    }
                }
            }
        }
        self.0.get_key_value(&name).map(|(name, _)| name)
    }

    /// The import cycles between files, and between siblings, where a directory stands for all the files beneath it.
    /// Each is a strongly connected component, by Tarjan's algorithm.
    fn cycles(&self) -> BTreeSet<String> {
        let mut files = DiGraphMap::<&[String], ()>::new();
        let mut siblings = files.clone();
        for (from, module) in &self.0 {
            for to in module.imports.iter().filter_map(|path| self.resolve(from, path, 0)) {
                files.add_edge(from, to, ());
                if let Some(fork) = from.iter().zip(to).position(|(one, other)| one != other) {
                    siblings.add_edge(&from[..=fork], &to[..=fork], ());
                }
            }
        }
        let describe = |component: Vec<&[String]>| {
            let name = |name: &[String]| if name.is_empty() { "lib".to_owned() } else { name.join("/") };
            let mut names: Vec<String> = component.into_iter().map(name).collect();
            names.sort();
            names.join(" ")
        };
        [files, siblings].iter().flat_map(tarjan_scc).filter(|component| component.len() > 1).map(describe).collect()
    }
}

fn cargo(arguments: &[&str]) -> Output {
    run(Command::new(env!("CARGO")).current_dir(repository()).args(arguments).arg("--offline")).success()
}

#[test]
fn no_crate_has_an_import_cycle() {
    let metadata = cargo(&["metadata", "--no-deps", "--format-version=1"]).json();
    let targets = metadata["packages"].as_array().unwrap().iter().flat_map(|it| it["targets"].as_array().unwrap());
    let libraries: Vec<_> = targets.filter(|target| target["kind"][0] == "lib").collect();
    assert!(libraries.len() >= 10);
    let mut cycles = Vec::new();
    for library in libraries {
        for cycle in Crate::read(Path::new(library["src_path"].as_str().unwrap())).cycles() {
            cycles.push(format!("{}: {cycle}", library["name"].as_str().unwrap()));
        }
    }
    assert!(cycles.is_empty(), "these modules import each other:\n{}", cycles.join("\n"));
}

#[test]
fn a_planted_cycle_is_found() {
    let cycles_with = |b: &str| {
        let scratch = Scratch::new();
        scratch.write("lib.rs", "mod a; mod b; pub use a::A; pub struct Root;");
        scratch.write("a/mod.rs", "mod inner; mod leaf; pub use inner::*;");
        scratch.write("a/inner.rs", "use crate::b::B; pub struct A(B);");
        scratch.write("a/leaf.rs", "pub struct Leaf;");
        scratch.write("b.rs", format!("pub struct B; {b}"));
        Vec::from_iter(Crate::read(Path::new(&scratch.path("lib.rs"))).cycles())
    };
    for harmless in ["use crate::Root;", "pub use crate::a::A;", "#[cfg(test)] mod tests { use crate::a::A; }"] {
        assert_eq!(cycles_with(harmless), [""; 0], "{harmless}");
    }
    for import in [
        "use crate::a::{inner::A as Other};",
        "fn f(_: super::a::A) {}",
        "fn f() { vec![(1, crate::a::A::new())]; }",
        "mod inline { use super::super::a::A; }",
    ] {
        assert_eq!(cycles_with(import), ["a b", "a/inner b"], "{import}");
    }
    assert_eq!(cycles_with("use crate::a::leaf::Leaf;"), ["a b"]);
    assert_eq!(cycles_with("use crate::A;"), ["a b", "a/inner b"]);
}

#[test]
fn no_crate_depends_on_what_it_must_work_without() {
    for (package, forbidden) in
        [("polc-monitor", &["clap", "tokio", "hyper"][..]), ("polc-formats", &["polc-solver", "polc-runtime"])]
    {
        let tree = cargo(&["tree", "--package", package, "--edges=normal,build", "--prefix=none"]).stdout;
        let dependencies: BTreeSet<&str> = tree.lines().filter_map(|line| line.split(' ').next()).collect();
        assert!(dependencies.contains("polc-core"), "{tree}");
        for name in forbidden {
            assert!(!dependencies.contains(name), "{package} depends on {name}");
        }
    }
}
