//! One line on the terminal that says what polc is busy with, once that has taken a while.

use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use polc_syntax::text;

use super::terminal;

/// Work that ends sooner would only flicker.
const QUIET_AT_FIRST: Duration = Duration::from_millis(500);
const REDRAW_AFTER: Duration = Duration::from_millis(100);
const ERASE_LINE: &str = "\r\x1b[K";
/// A line that wrapped could not be erased, so the terminal is told to cut it.
const WRAPPING: [&str; 2] = ["\x1b[?7l", "\x1b[?7h"];

pub struct Line {
    work: Option<String>,
    is_drawn: bool,
}

static LINE: Mutex<Line> = Mutex::new(Line { work: None, is_drawn: false });

fn line() -> MutexGuard<'static, Line> {
    LINE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Names the work that starts now. It lasts until the next call, or until anything is printed.
pub fn step(work: &str) {
    static DRAWING: Once = Once::new();
    if io::stderr().is_terminal() && terminal::understands_escapes() {
        line().work = Some(text::visible(work));
        DRAWING.call_once(|| _ = thread::Builder::new().spawn(draw));
    }
}

/// Ends the step and erases its line. Nothing is drawn while the returned guard is held.
pub fn pause() -> MutexGuard<'static, Line> {
    let mut line = line();
    line.work = None;
    if std::mem::take(&mut line.is_drawn) {
        _ = io::stderr().write_all(ERASE_LINE.as_bytes());
    }
    line
}

fn draw() {
    let start = Instant::now();
    thread::sleep(QUIET_AT_FIRST);
    loop {
        let mut line = line();
        if let Some(work) = &line.work {
            let (seconds, [cut, wrap]) = (start.elapsed().as_secs_f64(), WRAPPING);
            _ = io::stderr().write_all(format!("{ERASE_LINE}{cut}{seconds:.1} s: {work}{wrap}").as_bytes());
            line.is_drawn = true;
        }
        drop(line);
        thread::sleep(REDRAW_AFTER);
    }
}
