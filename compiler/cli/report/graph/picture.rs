//! The graph made small enough to take in. Nodes with the same edges share a box, and a file of `std` is one node.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use polc_analysis::graph::listing::Listing;
use polc_analysis::graph::{ApprovalShare, EdgeKind, NodeKind};
use polc_syntax::text::{self, Word};

const MOST_LINES: usize = 16;

pub struct Picture {
    pub boxes: Vec<(NodeKind, Vec<String>)>,
    pub arrows: BTreeMap<(usize, usize, Style), BTreeSet<&'static str>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Style {
    pub is_new: bool,
    pub is_grant: bool,
    approval: ApprovalShare,
    taint: bool,
}

impl Picture {
    pub fn of(listing: &Listing) -> Self {
        let mut names: Vec<(NodeKind, &str)> = listing.nodes.iter().map(|node| (node.kind, &*node.name)).collect();
        let mut libraries = BTreeMap::new();
        let mut arrows: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for edge in &listing.edges {
            let library =
                edge.file.as_deref().filter(|_| edge.is_std && listing.nodes[edge.to].kind == NodeKind::Files);
            let to = library.map_or(edge.to, |name| {
                *libraries.entry(name).or_insert_with(|| {
                    names.push((NodeKind::Files, name));
                    names.len() - 1
                })
            });
            let word = match (edge.verb, edge.kind) {
                (Some(verb), _) => verb.word(),
                (None, EdgeKind::Extend) => "extends",
                (None, EdgeKind::Derive) if listing.nodes[edge.to].kind == NodeKind::Label => "is",
                (None, EdgeKind::Derive) => "derives",
                (None, _) => "requires",
            };
            let style = Style {
                is_new: edge.is_new,
                is_grant: edge.verb.is_some(),
                approval: edge.approval,
                taint: edge.taint,
            };
            arrows.entry((edge.from, to, style)).or_default().insert(word);
        }

        let mut edges_of = vec![Vec::new(); names.len()];
        for ((from, to, style), words) in &arrows {
            edges_of[*from].push((true, *to, *style, words));
            edges_of[*to].push((false, *from, *style, words));
        }
        let mut picture = Picture { boxes: Vec::new(), arrows: BTreeMap::new() };
        let (mut alike, mut box_of) = (BTreeMap::new(), BTreeMap::new());
        for (node, (kind, name)) in
            names.iter().enumerate().filter(|(node, _)| *node == 0 || !edges_of[*node].is_empty())
        {
            let own = matches!(kind, NodeKind::Agent | NodeKind::Task | NodeKind::Approval | NodeKind::Relation)
                .then_some(node);
            let index = *alike.entry((kind, own, &edges_of[node])).or_insert_with(|| {
                picture.boxes.push((*kind, Vec::new()));
                picture.boxes.len() - 1
            });
            picture.boxes[index].1.push(text::visible(&text::shorten(name, 60)));
            box_of.insert(node, index);
        }
        for ((from, to, style), words) in &arrows {
            picture.arrows.entry((box_of[from], box_of[to], *style)).or_default().extend(words);
        }
        picture
    }
}

/// The text of a box, the kind of thing first.
pub fn lines(kind: NodeKind, names: &[String]) -> Vec<String> {
    match (kind, names) {
        (NodeKind::Agent, _) => names.to_vec(),
        (NodeKind::Task | NodeKind::Approval | NodeKind::Credential | NodeKind::Relation, [name]) => {
            vec![format!("{kind} {name}")]
        }
        _ if names.len() > MOST_LINES => {
            [&names[..MOST_LINES - 1], &[format!("and {} more", names.len() + 1 - MOST_LINES)]].concat()
        }
        _ => names.to_vec(),
    }
}

pub fn caption(style: Style, words: &BTreeSet<&str>) -> String {
    let approval = match style.approval {
        ApprovalShare::None => None,
        ApprovalShare::Some => Some("approval for some"),
        ApprovalShare::All => Some("approval"),
    };
    let barriers: Vec<&str> = approval.into_iter().chain(style.taint.then_some("taint rule")).collect();
    let words = Vec::from_iter(words.iter().copied()).join(", ");
    if barriers.is_empty() { words } else { format!("{words} ({})", barriers.join(", ")) }
}

pub fn colour(kind: NodeKind) -> &'static str {
    match kind {
        NodeKind::Agent | NodeKind::Task => "#dbe7fb",
        NodeKind::Tool | NodeKind::Commands => "#e7e0f7",
        NodeKind::Files => "#eef0f2",
        NodeKind::Hosts => "#d9f2ee",
        NodeKind::Approval | NodeKind::Credential => "#fdf0c8",
        NodeKind::Label => "#fbdedb",
        NodeKind::Relation => "#ffffff",
    }
}

pub const GUARDED: &str = "#b26a00";

impl Style {
    pub fn is_guarded(self) -> bool {
        self.approval != ApprovalShare::None || self.taint
    }
}

impl Picture {
    pub fn dot(&self) -> String {
        // In a label Graphviz reads entities, and escapes after a backslash.
        let escaped = |text: &str| text.replace('&', "&amp;").replace('\\', "\\\\").replace('"', "\\\"");
        let mut out = "digraph policy {\n  rankdir=LR\n  node [fontname=Helvetica fontsize=11 style=filled]\n  edge [fontname=Helvetica fontsize=9]\n".to_owned();
        for (index, (kind, names)) in self.boxes.iter().enumerate() {
            let shape = match kind {
                NodeKind::Agent | NodeKind::Task => "box style=\"filled,rounded,bold\"",
                NodeKind::Tool => "component",
                NodeKind::Files => "folder",
                NodeKind::Hosts => "box3d",
                NodeKind::Commands => "box",
                NodeKind::Approval => "octagon",
                NodeKind::Credential => "hexagon",
                NodeKind::Label => "note",
                NodeKind::Relation => "ellipse",
            };
            let label = lines(*kind, names).iter().map(|line| escaped(line)).collect::<Vec<_>>().join("\\n");
            _ = writeln!(out, "  n{index} [label=\"{label}\" shape={shape} fillcolor=\"{}\"]", colour(*kind));
        }
        for ((from, to, style), words) in &self.arrows {
            let look = match style {
                _ if style.is_guarded() => format!(" color=\"{GUARDED}\" fontcolor=\"{GUARDED}\" penwidth=2"),
                Style { is_grant: true, .. } => String::new(),
                _ => " style=dashed color=gray50 fontcolor=gray40".to_owned(),
            };
            _ = writeln!(out, "  n{from} -> n{to} [label=\"{}\"{look}]", caption(*style, words));
        }
        out + "}\n"
    }

    pub fn mermaid(&self) -> String {
        // Mermaid reads HTML, Markdown, icons and formulas in a label, so all but plain characters become entities.
        let escaped = |text: &str| -> String {
            text.chars()
                .map(|c| {
                    if c.is_alphanumeric() || " ./,".contains(c) {
                        c.to_string()
                    } else {
                        format!("#{};", u32::from(c))
                    }
                })
                .collect()
        };
        let mut out = "flowchart LR\n".to_owned();
        for (index, (kind, names)) in self.boxes.iter().enumerate() {
            let (open, close) = match kind {
                NodeKind::Agent | NodeKind::Task => ("(", ")"),
                NodeKind::Tool => ("[[", "]]"),
                NodeKind::Files => ("[(", ")]"),
                NodeKind::Hosts | NodeKind::Commands => ("[", "]"),
                NodeKind::Approval | NodeKind::Credential => ("{{", "}}"),
                NodeKind::Label => (">", "]"),
                NodeKind::Relation => ("([", "])"),
            };
            let label = lines(*kind, names).iter().map(|line| escaped(line)).collect::<Vec<_>>().join("<br>");
            _ = writeln!(out, "  n{index}{open}\"{label}\"{close}:::{kind}");
        }
        for ((from, to, style), words) in &self.arrows {
            let arrow = match style {
                _ if style.is_guarded() => "==>",
                Style { is_grant: true, .. } => "-->",
                _ => "-.->",
            };
            _ = writeln!(out, "  n{from} {arrow}|\"{}\"| n{to}", caption(*style, words));
        }
        for kind in self.boxes.iter().map(|(kind, _)| *kind).collect::<BTreeSet<_>>() {
            _ = writeln!(out, "  classDef {kind} fill:{},color:#000", colour(kind));
        }
        out
    }
}
