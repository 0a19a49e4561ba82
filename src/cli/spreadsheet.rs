//! CSV in which no cell is a formula.

use anyhow::Result;
use gpuplan_trainer::as_spreadsheet_text;
use serde_json::Value as Json;

pub fn csv(rows: impl IntoIterator<Item = Vec<String>>) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in rows {
        writer.write_record(row.iter().map(|cell| as_spreadsheet_text(cell).into_owned()))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

pub fn text(cell: &Json) -> String {
    match cell {
        Json::Null => String::new(),
        Json::String(text) => text.clone(),
        other => other.to_string(),
    }
}
