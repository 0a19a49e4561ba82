//! Masks secrets in any text: by their values, or by the names and the text around them.

mod masker;
pub mod names;
pub mod pattern;

pub use self::masker::{MIN_SECRET_CHARS, Masker, mask_in_place, mask_known};
pub use self::names::is_secret_name;

pub const MASK: &str = "***";
