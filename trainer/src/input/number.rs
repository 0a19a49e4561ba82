//! Numbers as they are spelled in text.

/// From here on, single precision no longer holds every whole number.
pub(super) const MAX_EXACT_INTEGER: f32 = (1 << f32::MANTISSA_DIGITS) as f32;

/// The character between a number's whole part and its fraction.
#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum DecimalMark {
    Point,
    Comma,
}

impl DecimalMark {
    fn byte(self) -> u8 {
        match self {
            Self::Point => b'.',
            Self::Comma => b',',
        }
    }

    /// Reads the common case quickly: an optional minus and at most 15 characters of digits and mark.
    ///
    /// Both the digits and the power of ten are exact doubles, so their quotient is correctly rounded.
    #[inline]
    pub fn parse_plain(self, field: &[u8]) -> Option<f64> {
        const POWERS: [f64; 15] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14];
        // The sign is applied without a branch, which would be unpredictable.
        let is_negative = field.first() == Some(&b'-');
        let unsigned = &field[usize::from(is_negative)..];
        if unsigned.is_empty() || unsigned.len() > POWERS.len() {
            return None;
        }
        let (mut digits, mut decimals) = (0i64, 0);
        for (index, &byte) in unsigned.iter().enumerate() {
            if byte.is_ascii_digit() {
                digits = digits * 10 + i64::from(byte - b'0');
            } else if byte == self.byte() && decimals == 0 && index + 1 < unsigned.len() {
                decimals = unsigned.len() - index - 1;
            } else {
                return None;
            }
        }
        Some(f64::from_bits((digits as f64 / POWERS[decimals]).to_bits() | u64::from(is_negative) << 63))
    }

    /// Reads any number, an infinite one too. Which spellings of NaN mean "missing" is not for the parser to say.
    pub fn parse(self, field: &[u8]) -> Option<f64> {
        match self {
            Self::Point => fast_float2::parse(field).ok(),
            Self::Comma if field.contains(&b'.') => None,
            Self::Comma => {
                let pointed: Vec<u8> = field.iter().map(|&byte| if byte == b',' { b'.' } else { byte }).collect();
                fast_float2::parse(pointed).ok()
            }
        }
        .filter(|number: &f64| !number.is_nan())
    }

    /// Decides from a file's first fields. `1,234` is evidence for neither mark, unless semicolons separate the fields.
    ///
    /// `None` if nothing between semicolons tells, since `1.234` is as likely to be thousands there.
    pub fn infer<'a>(fields: impl Iterator<Item = &'a [u8]>, delimiter: u8) -> Option<Self> {
        let (mut points, mut commas, mut doubtful_points, mut doubtful_commas) = (0, 0, 0, 0);
        for field in fields.map(<[u8]>::trim_ascii) {
            let (mark, sure, doubtful) = match field.iter().find(|byte| matches!(byte, b'.' | b',')) {
                Some(b'.') => (Self::Point, &mut points, &mut doubtful_points),
                Some(_) => (Self::Comma, &mut commas, &mut doubtful_commas),
                None => continue,
            };
            if mark.parse(field).is_some() {
                *(if mark.may_be_thousands(field) { doubtful } else { sure }) += 1;
            }
        }
        let only_commas = points + doubtful_points == 0 && doubtful_commas > 0;
        let comma = match delimiter {
            b',' => commas > 0 && points + doubtful_points == 0,
            b';' => commas > points || only_commas,
            _ => commas > points,
        };
        let is_unclear = delimiter == b';' && points + commas == 0 && !only_commas;
        (!is_unclear).then_some(if comma { Self::Comma } else { Self::Point })
    }

    /// Whether `field` is the like of `1.234`, with this mark.
    pub fn may_be_thousands(self, field: &[u8]) -> bool {
        let number = field.trim_ascii();
        let unsigned = number.strip_prefix(b"-").unwrap_or(number);
        let (whole, rest) = unsigned.split_at(unsigned.len().saturating_sub(4));
        matches!(whole, [b'1'..=b'9', ..] if whole.len() <= 3)
            && rest[0] == self.byte()
            && whole.iter().chain(&rest[1..]).all(u8::is_ascii_digit)
    }
}

pub(super) fn whole_number(number: f64) -> Option<i64> {
    (number.fract() == 0.0 && number.abs() < i64::MAX as f64).then_some(number as i64)
}

/// `true` and `false`, in any case, as 1 and 0.
pub(crate) fn parse_boolean(field: &[u8]) -> Option<f32> {
    [(&b"false"[..], 0.0), (b"true", 1.0)].iter().find(|(word, _)| field.eq_ignore_ascii_case(word)).map(|pair| pair.1)
}

/// Whether a person would call `word` a number, though it cannot be read as one: `1,234.5`, `12,5`, `$3`, `40%`.
///
/// A column of these must not silently become categories.
pub(super) fn is_formatted_number(word: &str) -> bool {
    const DECORATIONS: &[char] = &['$', '€', '£', '¥', '₹', '₩', '₽', '%', '+', '-', '−', '(', ')', ' ', '\u{a0}'];
    const SEPARATORS: &[char] = &['.', ',', '\'', '’', ' ', '\u{a0}', '\u{202f}'];
    let groups: Vec<&str> = word.trim_matches(DECORATIONS).split(SEPARATORS).collect();
    let inner_groups = groups.get(1..groups.len() - 1).unwrap_or_default();
    groups.iter().all(|group| !group.is_empty() && group.bytes().all(|byte| byte.is_ascii_digit()))
        && inner_groups.iter().all(|group| group.len() == 3)
}

/// Whether a person would call `word` a number.
pub(super) fn is_numeral(word: &str) -> bool {
    DecimalMark::Point.parse(word.as_bytes()).is_some()
        || (!word.contains(char::is_alphabetic) && is_formatted_number(word) && !is_range(word))
        || DecimalMark::Comma.parse(word.as_bytes()).is_some()
}

/// Whether `word` stands for a range of numbers, as `2-10`, `3+`, `<5` and `Over 100` do.
pub(crate) fn is_range(word: &str) -> bool {
    const WORDS: [&str; 9] = ["over", "under", "above", "below", "more", "less", "fewer", "to", "plus"];
    let has_word = || word.split_whitespace().any(|part| WORDS.iter().any(|known| part.eq_ignore_ascii_case(known)));
    let is_number = |part: &str| is_formatted_number(part.trim());
    let spans = || word.split_once(['-', '–']).is_some_and(|(from, to)| is_number(from) && is_number(to));
    word.contains(|character: char| character.is_ascii_digit())
        && (word.starts_with(['<', '>', '≤', '≥']) || word.ends_with('+') || spans() || has_word())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(5000))]

        #[test]
        fn the_quick_parser_agrees_with_the_standard_library(field in prop::collection::vec(
            prop::sample::select(&b"00112233445566778899..-e"[..]), 0..18,
        )) {
            let expected = str::from_utf8(&field).unwrap().parse::<f64>().ok();
            prop_assert_eq!(DecimalMark::Point.parse(&field), expected);
            if let Some(value) = DecimalMark::Point.parse_plain(&field) {
                prop_assert_eq!(Some(value), expected);
            }
        }
    }

    #[test]
    fn the_decimal_mark_needs_evidence() {
        let infer =
            |fields: &[&str], delimiter| DecimalMark::infer(fields.iter().map(|f| f.as_bytes()), delimiter).unwrap();
        assert_eq!(infer(&["1,234"], b';'), DecimalMark::Comma);
        assert_eq!(infer(&["1,234"], b'\t'), DecimalMark::Point);
        assert_eq!(infer(&["1,234", "0,125"], b'\t'), DecimalMark::Comma);
        assert_eq!(infer(&["1,234", "2.5"], b';'), DecimalMark::Point);
        assert_eq!(infer(&["1.234", "1.500", "2,5"], b';'), DecimalMark::Comma);
    }

    #[test]
    fn formatted_numbers_are_told_from_codes() {
        for word in ["1,234.5", "1 234,5", "$12", "40%", "(3.5)", "12,5"] {
            assert!(is_formatted_number(word), "{word}");
        }
        for word in ["10.0.0.1", "1.2.3", "2024-01-02", "01.02.2024", "A1", "-", "12:30"] {
            assert!(!is_formatted_number(word), "{word}");
        }
    }
}
