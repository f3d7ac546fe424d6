//! The picture laid out in columns, for a page that can load no tool to do it.

use std::fmt::Write;

use super::picture::{GUARDED, Picture, caption, colour, lines};
use crate::report::markup::escaped;

/// In pixels, for a monospace font of 12.
const CHARACTER: f64 = 7.3;
const LINE: f64 = 16.0;
const GAP: f64 = 200.0;
const MOST_COLUMNS: usize = 6;
const NEW: &str = "#c4232d";

#[derive(Clone, Copy, Default)]
struct Frame {
    x: f64,
    y: f64,
    width: f64,
    height: f64,
}

impl Picture {
    /// Longest-path layering: each box comes after the boxes that lead to it, as far as cycles allow.
    fn columns(&self) -> Vec<usize> {
        let mut columns = vec![0; self.boxes.len()];
        for _ in 0..MOST_COLUMNS {
            for (from, to, _) in self.arrows.keys().filter(|(from, to, _)| from < to || !self.has_arrow(*to, *from)) {
                columns[*to] = columns[*to].max((columns[*from] + 1).min(MOST_COLUMNS - 1));
            }
        }
        columns
    }

    fn has_arrow(&self, from: usize, to: usize) -> bool {
        self.arrows.keys().any(|(start, end, _)| (*start, *end) == (from, to))
    }

    /// Orders each column by the barycentre heuristic: a box is level with the mean of the boxes that lead to it.
    fn frames(&self, texts: &[Vec<String>]) -> Vec<Frame> {
        let columns = self.columns();
        let mut entering = vec![Vec::new(); self.boxes.len()];
        for (from, to, _) in self.arrows.keys() {
            entering[*to].push(*from);
        }
        let mut frames = vec![Frame::default(); self.boxes.len()];
        let mut x = 8.0;
        for column in 0..MOST_COLUMNS {
            let level = |index: &usize| {
                entering[*index].iter().map(|from| frames[*from].y).sum::<f64>() / entering[*index].len().max(1) as f64
            };
            let mut members: Vec<(f64, usize)> = (0..frames.len())
                .filter(|index| columns[*index] == column)
                .map(|index| (level(&index), index))
                .collect();
            members.sort_by(|one, other| one.0.total_cmp(&other.0));
            let (mut y, mut widest) = (8.0, 0.0_f64);
            for (level, index) in members {
                let width =
                    texts[index].iter().map(|line| line.chars().count()).max().unwrap_or(0) as f64 * CHARACTER + 16.0;
                // Each arrow ends at a height of its own, with its caption above it.
                let height = texts[index].len().max(entering[index].len()) as f64 * LINE + 10.0;
                frames[index] = Frame { x, y: level.max(y), width, height };
                (y, widest) = (frames[index].y + height + 14.0, widest.max(width));
            }
            x += widest + GAP;
        }
        frames
    }

    pub fn svg(&self) -> String {
        let texts: Vec<Vec<String>> = self.boxes.iter().map(|(kind, names)| lines(*kind, names)).collect();
        let frames = self.frames(&texts);
        let (width, height) = frames
            .iter()
            .fold((0.0_f64, 0.0_f64), |(x, y), frame| (x.max(frame.x + frame.width), y.max(frame.y + frame.height)));
        let mut out = format!(
            "<svg role=\"img\" aria-label=\"dependency graph\" width=\"{0:.0}\" height=\"{1:.0}\" viewBox=\"0 0 {0:.0} {1:.0}\" font-family=\"monospace\" font-size=\"12\">\n",
            width + 8.0,
            height + 8.0
        );
        let mut arrows: Vec<_> = self.arrows.iter().collect();
        arrows.sort_by(|((one, ..), _), ((other, ..), _)| frames[*one].y.total_cmp(&frames[*other].y));
        let (mut entered, mut captions) = (vec![0.0; frames.len()], String::new());
        for ((from, to, style), words) in arrows {
            let (x1, y1) = (frames[*from].x + frames[*from].width, frames[*from].y + frames[*from].height / 2.0);
            let (x2, y2) = (frames[*to].x, frames[*to].y + LINE * (entered[*to] + 0.9));
            entered[*to] += 1.0;
            let (stroke, weight) = if style.is_new {
                (NEW, 2)
            } else if style.is_guarded() {
                (GUARDED, 2)
            } else {
                ("#8c959f", 1)
            };
            let (dashes, class) =
                (if style.is_grant { "none" } else { "4 3" }, if style.is_new { "new" } else { "old" });
            let bend = x2 - GAP * 0.7;
            _ = writeln!(
                out,
                "<g class=\"{class}\"><path d=\"M{x1:.0} {y1:.0}C{:.0} {y1:.0} {:.0} {y2:.0} {bend:.0} {y2:.0}H{x2:.0}\" fill=\"none\" stroke=\"{stroke}\" stroke-width=\"{weight}\" stroke-dasharray=\"{dashes}\"/>\
                 <path d=\"M{x2:.0} {y2:.0}l-8 -4v8z\" fill=\"{stroke}\"/></g>",
                x1 + 30.0,
                bend - 30.0,
            );
            let words = format!("{}{}", if style.is_new { "new: " } else { "" }, caption(*style, words));
            let ink = if weight == 1 { "#57606a" } else { stroke };
            _ = writeln!(
                captions,
                "<text x=\"{:.0}\" y=\"{:.0}\" text-anchor=\"end\" font-size=\"10\" fill=\"{ink}\">{words}</text>",
                x2 - 10.0,
                y2 - 4.0
            );
        }
        for (((kind, _), Frame { x, y, width, height }), lines) in self.boxes.iter().zip(&frames).zip(&texts) {
            _ = writeln!(
                out,
                "<rect x=\"{x:.0}\" y=\"{y:.0}\" width=\"{width:.0}\" height=\"{height:.0}\" rx=\"5\" fill=\"{}\" stroke=\"#57606a\"><title>{kind}</title></rect>",
                colour(*kind)
            );
            for (index, line) in (1..).zip(lines) {
                _ = writeln!(
                    out,
                    "<text x=\"{:.0}\" y=\"{:.0}\">{}</text>",
                    x + 8.0,
                    y + 1.0 + LINE * f64::from(index),
                    escaped(line)
                );
            }
        }
        out + &captions + "</svg>"
    }
}
