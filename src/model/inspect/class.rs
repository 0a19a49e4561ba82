//! The head of a class file: its version, and the names and texts in its constant pool.

use bytes::Buf;

const MAGIC: u32 = 0xCAFE_BABE;
/// Java 8 writes version 52, and each release the next.
const VERSION_BEFORE_JAVA_1: u32 = 44;

pub struct Class<'a> {
    /// The oldest Java that loads it.
    pub java: u32,
    texts: Vec<&'a [u8]>,
}

impl<'a> Class<'a> {
    pub fn parse(mut bytes: &'a [u8]) -> Option<Self> {
        let (magic, _minor) = (bytes.try_get_u32().ok()?, bytes.try_get_u16().ok()?);
        let java = u32::from(bytes.try_get_u16().ok()?).checked_sub(VERSION_BEFORE_JAVA_1)?;
        // A later Java may add kinds of constants, which leaves its version no less true.
        (magic == MAGIC).then(|| Self { java, texts: texts(bytes).unwrap_or_default() })
    }

    /// The Scala that compiled a top-level class. For an `object`, the code is in its `module` class.
    pub fn scala(&self, module: Option<&Self>) -> Option<&'static str> {
        let is_signed = self.has("Lscala/reflect/ScalaSignature;") || self.has("Lscala/reflect/ScalaLongSignature;");
        // A signature starts with its format, in a seven-bit encoding. It went from 5.0 to 5.2 with Scala 2.13.
        let has_format = |format: &[u8]| is_signed && self.texts.iter().any(|text| text.starts_with(format));
        let has_inline_info = [Some(self), module].iter().flatten().any(|class| class.has("ScalaInlineInfo"));
        match self.java {
            _ if has_format(b"\x06\x05") => Some("2.13"),
            _ if !has_format(b"\x06\x01") => None,
            // 2.12 needs Java 8 and notes what can be inlined. Without the note it may be 2.11, or a shrunk jar.
            8.. => has_inline_info.then_some("2.12"),
            _ => Some("2.11"),
        }
    }

    fn has(&self, text: &str) -> bool {
        self.texts.contains(&text.as_bytes())
    }
}

fn texts(mut pool: &[u8]) -> Option<Vec<&[u8]>> {
    let mut slots = pool.try_get_u16().ok()?.checked_sub(1)?;
    let mut texts = Vec::new();
    while slots > 0 {
        let tag = pool.try_get_u8().ok()?;
        let (length, width) = match tag {
            1 => (pool.try_get_u16().ok()?.into(), 1),
            7 | 8 | 16 | 19 | 20 => (2, 1),
            15 => (3, 1),
            3 | 4 | 9..=12 | 17 | 18 => (4, 1),
            5 | 6 => (8, 2),
            _ => return None,
        };
        let content = pool.split_off(..length)?;
        texts.extend((tag == 1).then_some(content));
        slots = slots.checked_sub(width)?;
    }
    Some(texts)
}
