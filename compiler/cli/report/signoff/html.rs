//! The page as one HTML file.

use super::page::{Block, Cell, Line, Page, Piece};
use crate::report::markup::{escaped, page};

impl Page {
    pub fn html(&self) -> String {
        let body: String = self.blocks.iter().map(block).collect();
        page(&format!("polc report: {}", self.policy), include_str!("page.css"), &body)
    }
}

fn block(block: &Block) -> String {
    match block {
        Block::Heading(level, text) => format!("<h{level}>{}</h{level}>\n", line(text)),
        Block::Paragraph(text) => format!("<p>{}</p>\n", line(text)),
        Block::Notice(text) => format!("<p class=\"notice\">{}</p>\n", line(text)),
        Block::List(items) => format!("<ul>\n{}</ul>\n", items.iter().map(item).collect::<String>()),
        Block::Table { head, rows } => {
            let head: String = head.iter().map(|name| format!("<th>{}</th>", escaped(name))).collect();
            let row = |cells: &Vec<Cell>| format!("<tr>{}</tr>\n", cells.iter().map(cell).collect::<String>());
            format!("<table>\n<thead><tr>{head}</tr></thead>\n{}</table>\n", rows.iter().map(row).collect::<String>())
        }
        Block::Graph { svg, .. } => format!("<figure>{svg}</figure>\n"),
    }
}

fn item((text, lines): &(Line, Vec<String>)) -> String {
    let verbatim = if lines.is_empty() { String::new() } else { format!("<pre>{}</pre>", escaped(&lines.join("\n"))) };
    format!("<li>{}{verbatim}</li>\n", line(text))
}

fn cell(cell: &Cell) -> String {
    format!("<td>{}</td>", cell.iter().map(|text| format!("<div>{}</div>", line(text))).collect::<String>())
}

/// Each piece of a user's text is isolated, since right-to-left letters would reorder their neighbours.
fn line(line: &Line) -> String {
    let piece = |piece: &Piece| match piece {
        Piece::Words(words) => escaped(words),
        Piece::Badge(tone, words) => format!("<span class=\"badge {tone}\">{}</span>", escaped(words)),
        Piece::Code(text) => format!("<code>{}</code>", escaped(text)),
        Piece::Location(location) => format!("<span class=\"place\">{}</span>", escaped(location)),
        Piece::Prose(text) => format!("<span class=\"said\">{}</span>", escaped(text)),
    };
    line.0.iter().map(piece).collect()
}
