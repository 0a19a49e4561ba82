//! A seeded mutation fuzzer, for the unit tests of gpuplan and of its trainer.

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

const MAX_INPUT_BYTES: usize = 1 << 16;
const NUMBERS: &str = "0 1 2 -1 3 255 256 65536 16777215 2147483647 4294967295 4294967296 9223372036854775807 \
    -9223372036854775808 18446744073709551615 0.5 -0.0 1e38 1e999 1e-45 nan inf";
const PIECES: [&str; 28] = [
    "", " ", "\n", "\r", "\t", "\"", "'", "\\", ",", ";", "=", ":", ".", "/", "#", "$", "*", "-", "[", "]", "{", "}",
    "(", "é", "模", "\u{1b}", "\u{feff}", "null",
];
/// Extremes, as variable-length integers and as little-endian ones.
const BYTES: [&[u8]; 5] =
    [b"\0", b"\x01", b"\xff\xff\xff\x7f", b"\xfe\xff\xff\xff\x0f", b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"];

/// Runs `case` with one seed after another, and fails with the seed and the input of each kind of panic.
///
/// `GPUPLAN_FUZZ_SECONDS` runs it for that long instead of `cases` times. `GPUPLAN_FUZZ_SEED` is the first seed.
pub fn fuzz(cases: u64, words: &[&str], mut case: impl FnMut(&mut Mutator<'_>)) {
    let setting = |name: &str| std::env::var(name).ok().map(|value| value.parse::<u64>().expect("a whole number"));
    let (first, length) = (setting("GPUPLAN_FUZZ_SEED").unwrap_or(0), setting("GPUPLAN_FUZZ_SECONDS"));
    let (started, mut failures, mut seed) = (Instant::now(), BTreeMap::new(), first);
    while length.map_or(seed - first < cases, |seconds| started.elapsed() < Duration::from_secs(seconds)) {
        // With --nocapture, the last of these is the seed of a hang or an abort.
        print!("{seed}\r");
        let mut mutator = Mutator { random: fastrand::Rng::with_seed(seed), words, input: Vec::new() };
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| case(&mut mutator))) {
            let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            let kind: String = message.unwrap_or_default().chars().filter(char::is_ascii_alphabetic).take(40).collect();
            let report = || format!("GPUPLAN_FUZZ_SEED={seed}: {message:?}\n{}\n", mutator.input.escape_ascii());
            failures.entry(kind).or_insert_with(report);
        }
        seed += 1;
    }
    println!("{} cases in {:.1?}", seed - first, started.elapsed());
    assert!(failures.is_empty(), "\n{}", String::from_iter(failures.into_values()));
}

pub struct Mutator<'a> {
    pub random: fastrand::Rng,
    /// What means something in the format.
    words: &'a [&'a str],
    input: Vec<u8>,
}

impl Mutator<'_> {
    /// One of `samples`, with a few edits.
    pub fn bytes(&mut self, samples: &[impl AsRef<[u8]>]) -> Vec<u8> {
        self.input = self.pick(samples).as_ref().to_vec();
        for _ in 0..*self.pick(&[1, 1, 1, 2, 2, 3, 6]) {
            let donor = self.pick(samples).as_ref();
            let (range, new) = self.edit(donor);
            self.input.splice(range, new);
            self.input.truncate(MAX_INPUT_BYTES);
        }
        self.input.clone()
    }

    pub fn pick<'b, T>(&mut self, choices: &'b [T]) -> &'b T {
        &choices[self.random.usize(..choices.len())]
    }

    /// Most edits keep the syntax whole, so that they reach what lies behind it.
    fn edit(&mut self, donor: &[u8]) -> (Range<usize>, Vec<u8>) {
        let (at, there) = (self.random.usize(..=self.input.len()), self.random.usize(..=donor.len()));
        let words = if self.words.is_empty() || self.random.u8(..3) == 0 { &PIECES[..] } else { self.words };
        let word = self.pick(words).as_bytes().to_vec();
        let number = self.pick(&Vec::from_iter(NUMBERS.split(' '))).as_bytes().to_vec();
        let raw = self.pick(&BYTES).to_vec();
        let span = |length: usize| at..(at + length).min(self.input.len());
        let own_run = |is_part: fn(u8) -> bool| run(&self.input, at, is_part);
        let (in_line, in_word) = (|byte| byte != b'\n', |byte: u8| !b"\"' \n,=[]{}".contains(&byte));
        match self.random.u8(..16) {
            0..=2 => (own_run(|byte| byte.is_ascii_digit()), number),
            3..=4 => (own_run(in_word), word),
            5 => (own_run(in_word), donor[run(donor, there, in_word)].to_vec()),
            6 => (span(0), word),
            7 => (span(0), word.repeat(1 << self.random.u8(..12))),
            8 => (own_run(in_line), Vec::new()),
            9 => (own_run(in_line).end..own_run(in_line).end, [b"\n", &donor[run(donor, there, in_line)]].concat()),
            10 => (span(1 << self.random.u8(..10)), Vec::new()),
            11 => (span(0), donor[there..].iter().take(self.random.usize(..64)).copied().collect()),
            12 => (span(raw.len()), raw),
            13 => (span(1), raw),
            _ => (span(1), vec![self.random.u8(..)]),
        }
    }
}

/// The run of such bytes that `at` is in, or else the next one.
fn run(bytes: &[u8], at: usize, is_part: fn(u8) -> bool) -> Range<usize> {
    let inside = at + bytes[at..].iter().take_while(|&&byte| !is_part(byte)).count();
    let before = bytes[..inside].iter().rev().take_while(|&&byte| is_part(byte)).count();
    inside - before..inside + bytes[inside..].iter().take_while(|&&byte| is_part(byte)).count()
}
