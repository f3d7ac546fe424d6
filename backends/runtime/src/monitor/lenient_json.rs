//! Finds the top-level members of JSON objects in input that cannot be parsed: too long, cut short, or with a value
//! such as `NaN`. The scanner follows only quotes and brackets, in one pass and in bounded memory.

use serde::de::DeserializeOwned;

const MAX_VALUE_LENGTH: usize = 64 << 10;
const MAX_MEMBERS: usize = 64;
const MAX_OBJECTS: usize = 16;

#[derive(Default)]
pub(crate) struct LenientScanner {
    objects: Vec<ScannedObject>,
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
}

#[derive(Default)]
pub(crate) struct ScannedObject {
    members: Vec<Member>,
    /// Whether the object's closing brace was found.
    pub is_complete: bool,
}

#[derive(Default)]
struct Member {
    key: Vec<u8>,
    /// The text after the colon, or `None` before the colon is seen.
    value: Option<Vec<u8>>,
}

impl LenientScanner {
    pub fn of(bytes: &[u8]) -> Self {
        let mut scanner = Self::default();
        scanner.feed(bytes);
        scanner
    }

    /// Takes the next piece of the input.
    pub fn feed(&mut self, bytes: &[u8]) {
        for byte in bytes {
            self.take(*byte);
        }
    }

    pub fn objects(&self) -> &[ScannedObject] {
        &self.objects
    }

    fn take(&mut self, byte: u8) {
        if self.depth == 0 {
            if byte == b'{' && self.objects.len() < MAX_OBJECTS {
                self.depth = 1;
                self.objects.push(ScannedObject { members: vec![Member::default()], is_complete: false });
            }
            return;
        }
        let Some(ScannedObject { members, is_complete }) = self.objects.last_mut() else { return };
        let has_room = members.len() < MAX_MEMBERS;
        let Some(member) = members.last_mut() else { return };
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'"' => self.is_in_string = !self.is_in_string,
            _ if self.is_in_string => self.is_escaped = byte == b'\\',
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth -= 1,
            b':' if self.depth == 1 && member.value.is_none() => return member.value = Some(Vec::new()),
            b',' if self.depth == 1 && has_room => return members.push(Member::default()),
            _ => {}
        }
        *is_complete = self.depth == 0;
        let text = member.value.as_mut().unwrap_or(&mut member.key);
        if !*is_complete && text.len() < MAX_VALUE_LENGTH {
            text.push(byte);
        }
    }
}

impl ScannedObject {
    /// Each key with its value, which may be truncated or invalid JSON.
    pub fn all(&self) -> impl Iterator<Item = (String, &[u8])> {
        self.members
            .iter()
            .filter_map(|member| Some((serde_json::from_slice(&member.key).ok()?, member.value.as_deref()?)))
    }

    pub fn has(&self, key: &str) -> bool {
        self.all().any(|(found, _)| found == key)
    }

    /// The value of a key, unless it is missing, of another type, or given twice with different values.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        let mut values = self.all().filter(|(found, _)| found == key).map(|(_, value)| value.trim_ascii());
        let first = values.next()?;
        serde_json::from_slice(first).ok().filter(|_| values.all(|other| other == first))
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.get(key)
    }
}
