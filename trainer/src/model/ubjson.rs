//! Universal Binary JSON, as far as XGBoost uses it. The crates for it read no typed arrays, which hold its trees.

use std::io::{self, Write};

use bytes::Buf;
use serde_json::Value;

const MAX_DEPTH: usize = 32;

/// JSON has a quote or a space after its first brace, where this has the type of a key's length.
pub(super) fn is_ubjson(content: &[u8]) -> bool {
    matches!(content, [b'{', b'i' | b'U' | b'I' | b'l' | b'L' | b'#', ..])
}

/// `None` if it is damaged. A number that is not finite becomes `null`.
pub(super) fn to_json(content: &[u8]) -> Option<Vec<u8>> {
    let mut reader = Reader { rest: content, json: Vec::new() };
    reader.any(0).map(|()| reader.json)
}

struct Reader<'a> {
    rest: &'a [u8],
    json: Vec<u8>,
}

impl Reader<'_> {
    fn any(&mut self, depth: usize) -> Option<()> {
        let marker = self.rest.try_get_u8().ok()?;
        self.value(marker, depth)
    }

    fn value(&mut self, marker: u8, depth: usize) -> Option<()> {
        match marker {
            b'Z' => self.put(()),
            b'T' | b'F' => self.put(marker == b'T'),
            b'd' => self.rest.try_get_f32().ok().and_then(|number| self.put(number.clamp(f32::MIN, f32::MAX))),
            b'D' => self.rest.try_get_f64().ok().and_then(|number| self.put(number)),
            b'S' => self.string(),
            b'[' if depth < MAX_DEPTH => self.container(b'[', b']', depth),
            b'{' if depth < MAX_DEPTH => self.container(b'{', b'}', depth),
            _ => self.integer(marker).and_then(|number| self.put(number)),
        }
    }

    fn put(&mut self, value: impl serde::Serialize) -> Option<()> {
        serde_json::to_writer(&mut self.json, &value).ok()
    }

    fn integer(&mut self, marker: u8) -> Option<i64> {
        match marker {
            b'U' => self.rest.try_get_u8().ok().map(i64::from),
            _ => self.rest.try_get_int(1 << b"iIlL".iter().position(|&known| known == marker)?).ok(),
        }
    }

    /// It cannot exceed the bytes that are left, so a small file yields little.
    fn length(&mut self) -> Option<usize> {
        let marker = self.rest.try_get_u8().ok()?;
        self.integer(marker)?.try_into().ok().filter(|&length| length <= self.rest.len())
    }

    fn string(&mut self) -> Option<()> {
        let length = self.length()?;
        let text = str::from_utf8(self.rest.split_off(..length)?).ok()?;
        self.put(text)
    }

    fn skip(&mut self, marker: u8) -> bool {
        self.rest.strip_prefix(&[marker]).map(|rest| self.rest = rest).is_some()
    }

    fn container(&mut self, open: u8, close: u8, depth: usize) -> Option<()> {
        let kind = if self.skip(b'$') {
            Some(self.rest.try_get_u8().ok().filter(|kind| !b"ZTF".contains(kind))?)
        } else {
            None
        };
        let count = if self.skip(b'#') { Some(self.length()?) } else { None };
        self.json.push(open);
        for index in 0.. {
            if count.map_or_else(|| self.skip(close), |count| index == count) {
                break;
            }
            self.json.extend((index > 0).then_some(b','));
            if open == b'{' {
                self.string()?;
                self.json.push(b':');
            }
            match kind {
                Some(kind) => self.value(kind, depth + 1)?,
                None => self.any(depth + 1)?,
            }
        }
        self.json.push(close);
        Some(())
    }
}

/// XGBoost takes only single precision, and only lengths of eight bytes.
pub(super) fn write(value: &Value, out: &mut impl Write) -> io::Result<()> {
    fn text(text: &str, out: &mut impl Write) -> io::Result<()> {
        [b"L", &(text.len() as i64).to_be_bytes()[..], text.as_bytes()].iter().try_for_each(|part| out.write_all(part))
    }
    let mut marked = |marker: u8, bytes: &[u8]| out.write_all(&[marker]).and_then(|()| out.write_all(bytes));
    match value {
        Value::Null => marked(b'Z', &[]),
        Value::Bool(truth) => marked(if *truth { b'T' } else { b'F' }, &[]),
        Value::Number(number) => match number.as_i64() {
            Some(small @ -128..128) => marked(b'i', &[small as u8]),
            Some(whole) => marked(b'L', &whole.to_be_bytes()),
            None => marked(b'd', &(number.as_f64().unwrap_or_default() as f32).to_be_bytes()),
        },
        Value::String(string) => marked(b'S', &[]).and_then(|()| text(string, out)),
        Value::Array(items) => {
            marked(b'[', b"#").and_then(|()| marked(b'L', &(items.len() as i64).to_be_bytes()))?;
            items.iter().try_for_each(|item| write(item, out))
        }
        Value::Object(entries) => {
            marked(b'{', &[])?;
            entries.iter().try_for_each(|(key, item)| text(key, out).and_then(|()| write(item, out)))?;
            out.write_all(b"}")
        }
    }
}
