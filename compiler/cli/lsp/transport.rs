//! Reads and writes the protocol's messages on stdin and stdout.
//!
//! `lsp_server`'s own reader allocates whatever length a header claims, and gives up at the first body that it cannot
//! parse, so reading is done here.

use std::io::{self, BufRead, Read, Write};

use lsp_server::{ErrorCode, Message};
use polc_syntax::limits;
use serde_json::{Value, json};

/// Room for the largest file, even if JSON spells each of its bytes as an escape.
const MAX_BYTES: u64 = 8 * limits::FILE_BYTES as u64;
const MAX_HEADER_BYTES: u64 = 8 << 10;

/// A message whose body is invalid. The next message can still be found.
#[derive(Debug, thiserror::Error)]
pub enum MalformedMessage {
    #[error(transparent)]
    NotJson(serde_json::Error),
    #[error("an id is a string or an integer of 32 bits")]
    InvalidId,
    #[error("this is no request or notification")]
    UnknownShape,
}

/// An error after which the next message cannot be found. It travels inside an `io::Error`.
#[derive(Debug, thiserror::Error)]
enum FramingError {
    #[error("one is larger than the limit of {} megabytes", MAX_BYTES >> 20)]
    TooLarge,
    #[error("a header does not end")]
    EndlessHeader,
    #[error("a message does not start with its content-length")]
    NoLength,
}

pub enum Incoming {
    Message(Message),
    Malformed(MalformedMessage),
    End,
}

pub fn receive(input: &mut impl BufRead) -> io::Result<Incoming> {
    let Some(length) = content_length(input)? else { return Ok(Incoming::End) };
    let (mut body, mut bytes) = (input.take(length), Vec::new());
    if length > MAX_BYTES {
        return Err(io::Error::other(FramingError::TooLarge));
    }
    if body.read_to_end(&mut bytes)? as u64 != length {
        return Ok(Incoming::End);
    }
    // An editor passes on the bytes of a file that is not UTF-8.
    let value: Value = match serde_json::from_str(&String::from_utf8_lossy(&bytes)) {
        Ok(value) => value,
        Err(error) => return Ok(Incoming::Malformed(MalformedMessage::NotJson(error))),
    };
    let (is_object, has_id) = (value.is_object(), value.get("id").is_some());
    Ok(match serde_json::from_value(value) {
        Ok(Message::Notification(_)) if has_id => Incoming::Malformed(MalformedMessage::InvalidId),
        Ok(message) if is_object => Incoming::Message(message),
        _ => Incoming::Malformed(MalformedMessage::UnknownShape),
    })
}

/// `None` at the end of the input.
fn content_length(input: &mut impl BufRead) -> io::Result<Option<u64>> {
    let (mut header, mut length) = (input.take(MAX_HEADER_BYTES), None);
    loop {
        let mut line = String::new();
        header.read_line(&mut line)?;
        if !line.ends_with('\n') {
            return if header.limit() == 0 { Err(io::Error::other(FramingError::EndlessHeader)) } else { Ok(None) };
        }
        match line.split_once(':') {
            Some((name, value)) if name.eq_ignore_ascii_case("content-length") => length = value.trim().parse().ok(),
            Some(_) => {}
            None if length.is_some() && line.trim().is_empty() => return Ok(length),
            None => return Err(io::Error::other(FramingError::NoLength)),
        }
    }
}

/// If the editor has gone, the input ends too, so a failure needs no handling.
pub fn send(message: impl Into<Message>) {
    _ = message.into().write(&mut io::stdout().lock());
}

/// Answers a message whose id is not known. A [`Message`] cannot have a null id.
pub fn refuse(error: &MalformedMessage) {
    let code = match error {
        MalformedMessage::NotJson(_) => ErrorCode::ParseError,
        MalformedMessage::InvalidId | MalformedMessage::UnknownShape => ErrorCode::InvalidRequest,
    };
    let body =
        json!({"jsonrpc": "2.0", "id": null, "error": {"code": code as i32, "message": error.to_string()}}).to_string();
    let mut output = io::stdout().lock();
    _ = write!(output, "Content-Length: {}\r\n\r\n{body}", body.len()).and_then(|()| output.flush());
}
