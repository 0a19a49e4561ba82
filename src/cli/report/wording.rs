//! Numbers and times as the page spells them.

use jiff::{SignedDuration, Timestamp};

/// "12,000".
pub fn grouped(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

/// "0.42s", "17s", "1h 4m 2s".
pub fn lasting(seconds: f64) -> String {
    match seconds {
        ..0.005 => "<0.01s".to_owned(),
        ..10.0 => format!("{seconds:.2}s"),
        _ => format!("{:#}", SignedDuration::from_secs(seconds.round() as i64)),
    }
}

pub fn moment(time: Timestamp) -> String {
    time.strftime("%F %T UTC").to_string()
}

/// Five digits that matter.
pub fn measure(value: f64) -> String {
    match value.abs() {
        0.0 => "0".to_owned(),
        size @ 1e-4..1e9 => format!("{value:.*}", (4.0 - size.log10().floor()).max(0.0) as usize),
        _ => format!("{value:.3e}"),
    }
}
