//! The page in GitHub's Markdown. A user's text stands only in code, where it makes no markup, link or mention.

use super::page::{Block, Cell, Line, Page, Piece, Tone};
use crate::report::markup::{code, fence, verbatim};

impl Page {
    pub fn markdown(&self) -> String {
        self.blocks.iter().map(block).collect::<Vec<_>>().join("\n")
    }
}

fn block(block: &Block) -> String {
    match block {
        Block::Heading(level, text) => format!("{} {}\n", "#".repeat(*level), line(text)),
        Block::Paragraph(text) => line(text) + "\n",
        Block::Notice(text) => format!("> {}\n", line(text)),
        Block::List(items) => {
            items.iter().map(|(text, lines)| format!("- {}\n{}", line(text), verbatim(lines))).collect()
        }
        Block::Table { head, rows } => {
            let row = |cells: &Vec<Cell>| format!("| {} |\n", cells.iter().map(cell).collect::<Vec<_>>().join(" | "));
            format!(
                "| {} |\n{}|\n{}",
                head.join(" | "),
                "|---".repeat(head.len()),
                rows.iter().map(row).collect::<String>()
            )
        }
        Block::Graph { mermaid, .. } => format!("{0}mermaid\n{mermaid}{0}\n", fence(mermaid, 3)),
    }
}

fn line(line: &Line) -> String {
    let piece = |piece: &Piece| match piece {
        Piece::Words(words) | Piece::Badge(Tone::Good | Tone::Plain, words) => words.clone(),
        Piece::Badge(Tone::Doubtful | Tone::Bad, words) => format!("**{words}**"),
        Piece::Code(text) | Piece::Prose(text) => code(text),
        Piece::Location(location) => format!("({})", code(location)),
    };
    line.0.iter().map(piece).collect()
}

/// A pipe ends a cell even within code. Parsers disagree on one that follows a backslash, so that one is spelt out.
fn cell(cell: &Cell) -> String {
    cell.iter().map(line).collect::<Vec<_>>().join("; ").replace(r"\|", r"\\u007c").replace('|', r"\|")
}
