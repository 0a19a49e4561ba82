//! The host's view of `kernels/tuning.cuh`, which is where the values are set and explained.

pub const WARP: usize = 32;
pub const STREAM_THREADS: usize = tuned("STREAM_THREADS");
pub const STREAM_TILE: usize = STREAM_THREADS * tuned("STREAM_ROWS");
pub const HISTOGRAM_THREADS: usize = tuned("HISTOGRAM_THREADS");
pub const HISTOGRAM_BLOCKS_PER_MULTIPROCESSOR: usize = tuned("HISTOGRAM_BLOCKS_PER_MULTIPROCESSOR");
pub const HISTOGRAM_LEAST_TILE_ROWS: usize = tuned("HISTOGRAM_LEAST_TILE_ROWS");
pub const BAND_WORDS: usize = tuned("BAND_WORDS");
pub const SEARCH_THREADS: usize = tuned("SEARCH_THREADS");
pub const SORT_THREADS: usize = tuned("SORT_THREADS");
pub const BATCH_BYTES: usize = tuned("BATCH_MEBIBYTES") << 20;
pub const KEPT_BYTES: usize = tuned("KEPT_MEBIBYTES") << 20;
pub const MAILBOX_BYTES: usize = tuned("MAILBOX_MEBIBYTES") << 20;
pub const UPLOAD_ROWS: usize = tuned("UPLOAD_ROWS");

/// The number in the header's `unsigned NAME = number;`. Without one, the crate does not compile.
const fn tuned(name: &str) -> usize {
    let mut text: &[u8] = include_bytes!("kernels/tuning.cuh");
    while let [_, rest @ ..] = text {
        if let Some(definition) = after(text, "unsigned ")
            && let Some(assignment) = after(definition, name)
            && let Some(mut digits) = after(assignment, " = ")
        {
            let mut value = 0;
            while let [digit @ b'0'..=b'9', rest @ ..] = digits {
                (value, digits) = (value * 10 + (*digit - b'0') as usize, rest);
            }
            assert!(matches!(digits, [b';', ..]), "a constant in tuning.cuh is not a plain number");
            return value;
        }
        text = rest;
    }
    panic!("a constant is missing from tuning.cuh")
}

const fn after<'a>(mut text: &'a [u8], prefix: &str) -> Option<&'a [u8]> {
    let mut prefix = prefix.as_bytes();
    while let [wanted, more @ ..] = prefix {
        match text {
            [found, rest @ ..] if *found == *wanted => (text, prefix) = (rest, more),
            _ => return None,
        }
    }
    Some(text)
}
