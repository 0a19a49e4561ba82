//! `META-INF/MANIFEST.MF`.

/// The attributes of the main section.
#[derive(Default)]
pub struct Manifest(Vec<(String, String)>);

impl Manifest {
    pub fn parse(bytes: &[u8]) -> Self {
        let mut lines: Vec<Vec<u8>> = Vec::new();
        let all = bytes.split(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line));
        for line in all.take_while(|line| !line.is_empty()) {
            // Lines are folded at 72 bytes, even within a character.
            match (line.strip_prefix(b" "), lines.last_mut()) {
                (Some(rest), Some(folded)) => folded.extend(rest),
                _ => lines.push(line.to_vec()),
            }
        }
        let attribute = |line: &Vec<u8>| {
            String::from_utf8_lossy(line).split_once(':').map(|(name, value)| (name.into(), value.trim().into()))
        };
        Self(lines.iter().filter_map(attribute).collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        let (_, value) = self.0.iter().rfind(|(known, _)| known.eq_ignore_ascii_case(name))?;
        Some(value.as_str()).filter(|value| !value.is_empty())
    }
}
