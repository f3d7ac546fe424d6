//! Messages on stdin and stdout.
//!
//! `lsp_server`'s own reader allocates whatever length a header claims, and gives up at the first body that it cannot
//! parse, so reading is done here.

use std::io::{self, BufRead, Read, Write};

use lsp_server::{ErrorCode, Message};
use polc_syntax::limits;
use serde_json::{Value, json};

/// Room for the largest file, even if JSON spells each of its bytes as an escape.
const MOST_BYTES: u64 = 8 * limits::FILE_BYTES as u64;
const MOST_HEADER_BYTES: u64 = 8 << 10;

pub enum Incoming {
    Message(Message),
    /// The next message can still be found.
    Unreadable(ErrorCode, String),
    End,
}

pub fn receive(input: &mut impl BufRead) -> io::Result<Incoming> {
    let Some(length) = content_length(input)? else { return Ok(Incoming::End) };
    let (mut body, mut bytes) = (input.take(length), Vec::new());
    if length > MOST_BYTES {
        return Err(io::Error::other(format!("one is larger than the limit of {} megabytes", MOST_BYTES >> 20)));
    }
    if body.read_to_end(&mut bytes)? as u64 != length {
        return Ok(Incoming::End);
    }
    // An editor passes on the bytes of a file that is not UTF-8.
    let value: Value = match serde_json::from_str(&String::from_utf8_lossy(&bytes)) {
        Ok(value) => value,
        Err(error) => return Ok(Incoming::Unreadable(ErrorCode::ParseError, error.to_string())),
    };
    let (is_object, has_id) = (value.is_object(), value.get("id").is_some());
    Ok(match serde_json::from_value(value) {
        Ok(Message::Notification(_)) if has_id => {
            Incoming::Unreadable(ErrorCode::InvalidRequest, "an id is a string or an integer of 32 bits".to_owned())
        }
        Ok(message) if is_object => Incoming::Message(message),
        _ => Incoming::Unreadable(ErrorCode::InvalidRequest, "this is no request or notification".to_owned()),
    })
}

/// `None` at the end of the input.
fn content_length(input: &mut impl BufRead) -> io::Result<Option<u64>> {
    let (mut header, mut length) = (input.take(MOST_HEADER_BYTES), None);
    loop {
        let mut line = String::new();
        header.read_line(&mut line)?;
        if !line.ends_with('\n') {
            return if header.limit() == 0 { Err(io::Error::other("a header does not end")) } else { Ok(None) };
        }
        match line.split_once(':') {
            Some((name, value)) if name.eq_ignore_ascii_case("content-length") => length = value.trim().parse().ok(),
            Some(_) => {}
            None if length.is_some() && line.trim().is_empty() => return Ok(length),
            None => return Err(io::Error::other("a message does not start with its content-length")),
        }
    }
}

/// If the editor has gone, the input ends too, so a failure needs no handling.
pub fn send(message: impl Into<Message>) {
    _ = message.into().write(&mut io::stdout().lock());
}

/// Answers a message whose id is not known. A [`Message`] cannot say that.
pub fn refuse(code: ErrorCode, reason: &str) {
    let body = json!({"jsonrpc": "2.0", "id": null, "error": {"code": code as i32, "message": reason}}).to_string();
    let mut output = io::stdout().lock();
    _ = write!(output, "Content-Length: {}\r\n\r\n{body}", body.len()).and_then(|()| output.flush());
}
