//! The smallest file that passes for a trainer. The real one would take longer to hash than a history does to play.

use std::io::Write;
use std::path::PathBuf;
use std::sync::LazyLock;

use object::elf::{EM_X86_64, ET_EXEC, SHT_PROGBITS, SHT_STRTAB};

use super::fault_rates::aside;

const HEADER_BYTES: u64 = 64;
const NAMES: &[u8] = b"\0.gpuplan.edition\0";

pub fn trainer() -> PathBuf {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        let path = std::env::current_exe().unwrap().with_file_name("simulated-trainer");
        let mut draft = aside(|| tempfile::NamedTempFile::new_in(path.parent().unwrap()).unwrap());
        draft.write_all(&program()).unwrap();
        draft.persist(&path).unwrap();
        path
    });
    PATH.clone()
}

/// An ELF header, three section headers of the same size, and what the last two point to.
fn program() -> Vec<u8> {
    let block = |fields: &[(usize, &[u8])]| {
        let mut bytes = vec![0; HEADER_BYTES as usize];
        fields.iter().for_each(|&(at, value)| bytes[at..][..value.len()].copy_from_slice(value));
        bytes
    };
    let section = |name: u8, kind: u8, offset: u64, content: &[u8]| {
        block(&[(0, &[name]), (4, &[kind]), (24, &offset.to_le_bytes()), (32, &content.len().to_le_bytes())])
    };
    let header = block(&[
        (0, b"\x7fELF\x02\x01\x01"),
        (16, &[ET_EXEC.0 as u8, 0, EM_X86_64.0 as u8, 0, 1]),
        (40, &HEADER_BYTES.to_le_bytes()),
        (52, &[HEADER_BYTES as u8]),
        // The size and the number of the section headers, and which section has their names.
        (58, &[HEADER_BYTES as u8, 0, 3, 0, 1]),
    ]);
    let (edition, end) = (&gpuplan_trainer::EDITION[..], 4 * HEADER_BYTES);
    let names = section(0, SHT_STRTAB.0 as u8, end, NAMES);
    let own = section(1, SHT_PROGBITS.0 as u8, end + NAMES.len() as u64, edition);
    [&header, &block(&[]), &names, &own, NAMES, edition].concat()
}
