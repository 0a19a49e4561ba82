//! Builds the stand-in driver in `stand_in/`, and points the trainer at it.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Scratch, in_crate, tier};

#[derive(Clone, Copy, Hash)]
pub enum Sanitizer {
    None,
    /// With the checks for undefined behaviour, such as a misaligned access.
    Address,
    Thread,
}

/// A fault to plant in a copy of the kernels: in `file`, the first `sound` becomes `broken`.
#[derive(Clone, Copy)]
pub struct Fault {
    pub file: &'static str,
    pub sound: &'static str,
    pub broken: &'static str,
}

/// A scratch folder in which the trainer finds one emulated GPU, or `None` if the tier is skipped.
/// With `GPUPLAN_TEST_REAL_GPU`, it finds the machine's own.
pub fn machine() -> Option<Scratch> {
    match std::env::var_os("GPUPLAN_TEST_REAL_GPU") {
        Some(_) => Some(Scratch::new()),
        None => machine_with(Sanitizer::None, None),
    }
}

pub fn machine_with(sanitizer: Sanitizer, fault: Option<Fault>) -> Option<Scratch> {
    let compiler = tier("cuda", "GPUPLAN_BED_CXX")?;
    let mut scratch = Scratch::new();
    scratch.env.push(("LD_LIBRARY_PATH", build(&compiler, sanitizer, fault).display().to_string()));
    // The trainer is not instrumented, so the sanitizer's runtime must be loaded ahead of it.
    let mut preload = |library: &str, variable, options: &str| {
        let path = run(Command::new(&compiler).arg(format!("-print-file-name={library}")));
        scratch.env.extend([("LD_PRELOAD", path.trim().to_owned()), (variable, options.to_owned())]);
    };
    match sanitizer {
        Sanitizer::None => {}
        Sanitizer::Address => preload("libasan.so", "ASAN_OPTIONS", "detect_leaks=0 detect_stack_use_after_return=0"),
        // It cannot see the trainer's own locks, and would take the trainer's calls to libc for races.
        Sanitizer::Thread => preload("libtsan.so", "TSAN_OPTIONS", "halt_on_error=1 ignore_interceptors_accesses=1"),
    }
    Some(scratch)
}

/// Returns the library's folder.
fn build(compiler: &str, sanitizer: Sanitizer, fault: Option<Fault>) -> PathBuf {
    let mut sources = [read_folder("src/cuda/kernels"), read_folder("tests/cuda/stand_in")].concat();
    let plain = compile(compiler, &sources, &["-O2", "-c", "grid.cpp", "driver.cpp"]);
    if let Some(Fault { file, sound, broken }) = fault {
        let (_, text) = sources.iter_mut().find(|(name, _)| name == file).unwrap();
        assert!(text.contains(sound), "{file} no longer has {sound:?}");
        *text = text.replacen(sound, broken, 1);
    }
    let objects = ["grid.o", "driver.o"].map(|object| plain.join(object).display().to_string());
    let mut arguments = vec!["-shared", "-o", "libcuda.so", "kernels.cpp", &objects[0], &objects[1]];
    arguments.extend(match sanitizer {
        Sanitizer::None => &["-O2"][..],
        Sanitizer::Address => &["-O1", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"],
        Sanitizer::Thread => &["-O1", "-g1", "-fsanitize=thread"],
    });
    let folder = compile(compiler, &sources, &arguments);
    // The name that a real driver is sure to have. cudarc tries the other first.
    let _ = std::os::unix::fs::symlink("libcuda.so", folder.join("libcuda.so.1"));
    folder
}

/// Compiles in a folder that is named by the inputs, unless an earlier test has.
fn compile(compiler: &str, sources: &[(String, String)], arguments: &[&str]) -> PathBuf {
    const FLAGS: &str = "-std=gnu++17 -fPIC -Wall -Wextra -Werror -Wno-unknown-pragmas \
                         -ffp-contract=off -fno-strict-aliasing -fcf-protection=none";
    let mut hasher = DefaultHasher::new();
    (run(Command::new(compiler).arg("--version")), sources, FLAGS, arguments).hash(&mut hasher);
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("cuda-{:016x}", hasher.finish()));
    fs::create_dir_all(&folder).unwrap();
    let lock = fs::File::create(folder.join("lock")).unwrap();
    lock.lock().unwrap();
    if !folder.join("built").exists() {
        sources.iter().for_each(|(name, text)| fs::write(folder.join(name), text).unwrap());
        run(Command::new(compiler).current_dir(&folder).args(FLAGS.split_whitespace()).args(arguments));
        fs::write(folder.join("built"), "").unwrap();
    }
    folder
}

/// The name and text of each source file.
fn read_folder(folder: &str) -> Vec<(String, String)> {
    let paths = fs::read_dir(in_crate(folder)).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| (path.file_name().unwrap().display().to_string(), fs::read_to_string(path).unwrap());
    let mut files: Vec<_> = paths.filter(|path| !path.ends_with("kernels.ptx")).map(read).collect();
    files.sort();
    files
}

/// Returns what a tool wrote, which must succeed.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{command:?} failed: {text}");
    text
}
