//! Plain facts about what is inside local inputs. It reads little of them, since `validate` must stay instant.

mod archive;
mod class;
mod jar;
mod manifest;

pub use self::jar::{Evidence, Jar, MainClass, Scala, is_jar};
