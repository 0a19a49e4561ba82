//! Plain facts about what is inside local inputs. It reads little of them, since `validate` must stay instant.

mod archive;
mod class;
mod jar;
mod manifest;

pub use self::jar::{Evidence, Jar, MainClass, Scala, is_jar};

/// A jar with these entries. The same arguments give the same bytes.
#[cfg(test)]
pub fn jar_of(entries: &[(&str, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut archive = rawzip::ZipArchiveWriter::new(Vec::new());
    for (name, content) in entries {
        let (mut entry, config) = archive.new_file(*name).start().unwrap();
        let mut writer = config.wrap(&mut entry);
        std::io::Write::write_all(&mut writer, content.as_ref()).unwrap();
        let (_, descriptor) = writer.finish().unwrap();
        entry.finish(descriptor).unwrap();
    }
    archive.finish().unwrap()
}
