use anyhow::Result;

use super::Exit;
use crate::blueprint::schema;
use crate::terminal::print_json;

pub fn run() -> Result<Exit> {
    print_json(&schema::published())?;
    Ok(Exit::Done)
}
