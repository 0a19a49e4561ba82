//! Compiles a loop for several instruction sets, and picks one at run time.
//!
//! Rust neither reorders nor fuses floating-point operations, so every version computes the same bits.

use crate::error::{Error, Result, quoted};

const VARIABLE: &str = "GPUPLAN_SIMD";

/// An instruction set that this processor has.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Simd(Level);

#[derive(Debug, Clone, Copy, PartialEq)]
enum Level {
    /// Only what every processor of the architecture has.
    Scalar,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl Simd {
    /// From the plainest to the fastest.
    pub fn available() -> Vec<Self> {
        let levels = [
            (Level::Scalar, true),
            #[cfg(target_arch = "x86_64")]
            (Level::Avx2, is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt")),
            #[cfg(target_arch = "x86_64")]
            (
                Level::Avx512,
                is_x86_feature_detected!("avx512dq")
                    && is_x86_feature_detected!("avx512vl")
                    && is_x86_feature_detected!("avx512vbmi2")
                    && is_x86_feature_detected!("avx512vbmi")
                    && is_x86_feature_detected!("popcnt"),
            ),
        ];
        levels.into_iter().filter(|(_, present)| *present).map(|(level, _)| Self(level)).collect()
    }

    /// The fastest, unless the environment names another.
    pub fn choose() -> Result<Self> {
        let wanted = std::env::var(VARIABLE).unwrap_or_default();
        Self::available().into_iter().rfind(|simd| wanted.is_empty() || simd.name() == wanted).ok_or_else(|| {
            let names: Vec<&str> = Self::available().into_iter().map(Self::name).collect();
            Error::new(format!("{VARIABLE} is {}", quoted(&wanted)))
                .help(format!("this processor has {}", names.join(", ")))
        })
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            Level::Scalar => "scalar",
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => "avx2",
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => "avx512",
        }
    }

    #[cfg(target_arch = "x86_64")]
    pub(super) fn has_avx2(self) -> bool {
        self.0 != Level::Scalar
    }

    /// `work`, and all that it calls, must be `#[inline(always)]` to be compiled for the instruction set.
    #[inline(always)]
    pub fn run<R>(self, work: impl FnOnce() -> R) -> R {
        match self.0 {
            Level::Scalar => work(),
            // SAFETY: a `Simd` comes only from `available`, which detected the features.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => unsafe { with_avx2(work) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => unsafe { with_avx512(work) },
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
    work()
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512dq,avx512vl,avx512vbmi,avx512vbmi2,popcnt")]
fn with_avx512<R>(work: impl FnOnce() -> R) -> R {
    work()
}

/// Asks for the cache line that holds `place`.
#[inline(always)]
pub(super) fn prefetch<T>(place: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing and cannot fault, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(place.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch reads nothing and cannot fault.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) place, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = place;
}
