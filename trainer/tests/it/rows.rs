//! No row is lost or invented in silence.

use crate::support::{Scratch, assert_noted, table};

#[test]
fn stray_quotes_do_not_swallow_the_rows_between_them() {
    let scratch = Scratch::new();
    for last in [10, 500] {
        let text = |row: usize| {
            if row == 9 {
                "\"big"
            } else if row == last {
                "pipe 5\""
            } else {
                "a"
            }
        };
        scratch.write("t.csv", table("x,t,y", 1000, |row| format!("{row},{},{}", text(row), row % 5)));
        scratch.refuses("--data=t.csv --label=y", &["line 11: a lone quote joins this row"]);
    }
    scratch.write("t.csv", "address,y\n\"1 Main St, Flat 2\nLeeds\",5\nb,6\n");
    assert_eq!(scratch.train("--data=t.csv --label=y")["rows"], 2);
    scratch.write("t.csv", "x,t,y\n4,\"p,4\n6,p,?\n7,p,?\n8,p,?\n9,p\",8\n1,p,2\n");
    scratch.refuses("--data=t.csv --label=y --na=?", &["line 2: a lone quote joins this row"]);
    scratch.write("t.csv", "text,y\nb,ham\n\"Hi Bob, thanks\nSee you\",spam\n");
    assert_noted(&scratch.train("--data=t.csv --label=y --objective=binary:logistic"), "line 3: quotes make one row");
}

#[test]
fn sparks_backslashes_are_read_wherever_they_first_come() {
    let scratch = Scratch::new();
    let values = [r#"5" disk"#, r#"say "hi", ok"#, r#"7""#, "a\"\nb", "plain"];
    for (plain_rows, values) in [(0, &values[..]), (60_000, &values[..2])] {
        let saved = |escaped: &str| {
            let value = |row: usize| if row < plain_rows { "plain" } else { values[row % values.len()] };
            table("t,y", plain_rows + 40_000, |row| {
                format!("\"{}\",{}", value(row).replace('"', escaped), value(row).len())
            })
        };
        assert!(
            scratch.model_of(saved("\\\""), "--label=y --rounds=2")
                == scratch.model_of(saved("\"\""), "--label=y --rounds=2")
        );
    }
    scratch.write("t.csv", "t,x,y\n\"C:\\dir\\\",1,1\n\"{\"\"a\"\":\"\"\\\"\"\"\"}\",2,2\n");
    scratch.train("--data=t.csv --label=y --feature=x");
    let kept = scratch.predict("--data=t.csv --keep=t");
    assert!(kept.contains(",C:\\dir\\\n") && kept.ends_with(",\"{\"\"a\"\":\"\"\\\"\"\"\"}\"\n"), "{kept}");
}

#[test]
fn a_blank_line_in_a_file_of_one_column_is_a_row() {
    let scratch = Scratch::new();
    scratch.model_of("x,y\n1,1\n2,2\n,9\n", "--label=y");
    let rows = 200_000;
    for newline in ["\n", "\r\n", "\r"] {
        scratch.write("one.csv", table("x", rows, |row| ["", "1", ""][row % 3].into()).replace('\n', newline));
        for workers in [1, 3] {
            let finished =
                scratch.run(&format!("predict --model=model.json --data=one.csv --out=p.csv --workers={workers}"));
            assert!(finished.succeeded().stderr.contains("a row with a missing value: 133333 blank lines"));
            let rounded: Vec<f64> =
                scratch.read("p.csv").lines().skip(1).map(|line| line.parse::<f64>().unwrap().round()).collect();
            assert!(
                rounded.into_iter().eq([9.0, 1.0, 9.0].into_iter().cycle().take(rows)),
                "{newline:?}, {workers} workers"
            );
        }
    }
}

#[test]
fn a_spreadsheets_total_is_refused() {
    let scratch = Scratch::new();
    let rows = table("city,x,y", 40, |row| format!("c{},{},{}", row % 3, row + 1, 3 * row + 3));
    scratch.model_of(&rows, "--label=y");
    for (last, phrase) in [
        ("Total,820,2460\n", "the row `Total` looks like a spreadsheet's total"),
        ("Grand Total,,61.5\n,,\n\n", "`Grand Total`"),
        ("Total,820,2460\nAverage,20.5,61.5\n", "`Total`"),
        ("Summe,,61.5\n", "`Summe`"),
        ("Razem,820,2460\n", "the sum of the labels above it"),
        (",,2460", "the sum of the labels above it"),
    ] {
        scratch.write("total.csv", format!("{rows}{last}"));
        for options in ["--data=total.csv", "--data=total.csv --workers=3", "--data=t.csv --eval=total.csv"] {
            scratch.refuses(&format!("{options} --label=y"), &["total.csv, line 42", phrase, "delete the row"]);
        }
    }
    scratch.write("total.csv", format!("{rows}Total,820,2460\n"));
    let log = scratch.run("predict --model=model.json --data=total.csv --out=p.csv").succeeded().stderr;
    assert!(log.contains("line 42: the row `Total`"), "{log}");
    scratch.model_of(table("brand,y", 40, |row| format!("{},{}", ["Shell", "Total"][row % 2], row % 3)), "--label=y");
}

#[test]
fn a_point_between_semicolons_is_doubted_however_late() {
    let scratch = Scratch::new();
    scratch.write(
        "t.csv",
        table("x;y", 60_001, |row| if row == 60_000 { "1.500;2".into() } else { format!("{};{}", row % 900, row % 7) }),
    );
    scratch.refuses("--data=t.csv --label=y", &["line 60002, column `x`", "decimals or thousands"]);
    scratch.train("--data=t.csv --label=y --rounds=1 --decimal=point");
}

#[test]
fn a_versioned_table_is_refused_by_root_partition_or_glob() {
    let scratch = Scratch::new();
    for (root, marker, format) in [
        ("delta", "_delta_log/0.json", "a Delta"),
        ("hudi", ".hoodie/hoodie.properties", "a Hudi"),
        ("iceberg", "metadata/v1.metadata.json", "an Iceberg"),
    ] {
        scratch.write(&format!("lake/{root}/data/month=1/part-1.csv"), "x,y\n1,1\n2,2\n");
        scratch.train(&format!("--data=lake/{root} --label=y"));
        scratch.write(&format!("lake/{root}/{marker}"), "{}");
        for below in ["", "/data/month=1", "/data/*/*.csv", "/**/*.csv"] {
            scratch.refuses(&format!("--data=lake/{root}{below} --label=y"), &[&format!("{root} is {format} table")]);
        }
    }
    scratch.write("lake/plain/data/part-1.csv", "x,y\n1,1\n2,2\n");
    scratch.write("lake/plain/metadata/README", "");
    assert_eq!(scratch.train("--data=lake/p*/data --label=y")["rows"], 2);
}
