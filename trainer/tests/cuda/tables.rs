//! Tables that take the kernels down all their paths.

use crate::support::table;

/// Uniform in [0, 1), and independent for each row and stream.
pub fn draw(row: usize, stream: usize) -> f64 {
    let mut bits = (row as u64) << 20 | stream as u64;
    for _ in 0..3 {
        bits = (bits ^ bits >> 31).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }
    (bits >> 11) as f64 / (1u64 << 53) as f64
}

/// The features of `mixed`, as arguments.
pub const MIXED: &str = "--data=mixed.csv --feature=smooth --feature=gappy --feature=steps --feature=twin \
                         --feature=constant --feature=flag --feature=colour --feature=town";

/// Numbers and text, with and without gaps, and a label for each objective.
///
/// `twin` ties with `steps` at every split, `flag` says nothing but whether it is missing, and `town` has `towns`
/// values.
pub fn mixed(rows: usize, towns: usize) -> String {
    table("smooth,gappy,steps,twin,constant,flag,colour,town,weight,amount,yes,count,class", rows, |row| {
        let pick = |stream, count: usize| (draw(row, stream) * count as f64) as usize;
        let unless = |is_missing: bool, value: String| if is_missing { String::new() } else { value };
        let (smooth, gappy, steps, colour) = (draw(row, 0) * 2.0 - 1.0, draw(row, 1), pick(2, 7), pick(3, 5));
        let (has_gap, has_flag, town) = (pick(4, 5) == 0, pick(5, 3) == 0, row * 7919 % towns);
        let amount = 2.0 * smooth.abs()
            + if has_gap { 0.9 } else { gappy }
            + 0.2 * steps as f64
            + f64::from(has_flag)
            + 1.5 * draw(colour, 6)
            + 2.0 * draw(town, 7)
            + draw(row, 8);
        format!(
            "{smooth:.5},{},{steps},{steps},1,{},{},t{town},{},{amount:.4},{},{},{}",
            unless(has_gap, format!("{gappy:.4}")),
            unless(!has_flag, "1".to_owned()),
            unless(colour == 0, format!("c{colour}")),
            pick(9, 6) as f64 * 0.7,
            u8::from(amount > 5.0),
            (amount * draw(row, 10)) as u32,
            amount as u32 % 4,
        )
    })
}

/// The label `y`, and a numeric feature with that many values for each of `levels`. All of them matter.
pub fn numeric(rows: usize, levels: &[usize]) -> String {
    let header: Vec<String> = (0..levels.len()).map(|feature| format!("x{feature}")).collect();
    table(&(header.join(",") + ",y"), rows, |row| {
        let shares = (0..levels.len()).map(|feature| draw(row, feature));
        let cells = shares.clone().zip(levels).map(|(share, &levels)| format!("{},", (share * levels as f64) as usize));
        format!("{}{:.4}", cells.collect::<String>(), shares.sum::<f64>())
    })
}
