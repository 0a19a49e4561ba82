//! A table gives the same model however it is saved.

use std::io::Write;

use crate::support::{FLIGHTS, Scratch, table};

const OPTIONS: &str = "--label=late --objective=binary:logistic --rounds=3";

/// The flights data, which spans several blocks, and its model.
fn clean() -> (Scratch, String, String) {
    let scratch = Scratch::with_flights();
    let (text, model) = (scratch.read("train.csv"), scratch.model(&format!("{FLIGHTS} --rounds=3")));
    (scratch, text, model)
}

fn each_field(text: &str, change: impl Fn(&str) -> String) -> String {
    text.lines().map(|line| line.split(',').map(&change).collect::<Vec<_>>().join(",") + "\n").collect()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn as_people_save_it() {
    let (scratch, text, model) = clean();
    let (first_half, second_half) = text.split_at(text.len() / 2);
    let missing_as = |word: &str| each_field(&text, |field| if field.is_empty() { word } else { field }.to_owned());
    let variants: Vec<(&str, Vec<u8>)> = vec![
        ("byte-order mark", format!("\u{feff}{text}").into()),
        ("UTF-16", format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("CRLF", text.replace('\n', "\r\n").into()),
        ("CR", text.replace('\n', "\r").into()),
        ("no last line end", text.trim_end().into()),
        ("tabs", text.replace(',', "\t").into()),
        ("bars", text.replace(',', "|").into()),
        ("decimal commas", text.replace(',', ";").replace('.', ",").into()),
        ("quoted decimal commas", each_field(&text, |field| format!("\"{}\"", field.replace('.', ","))).into()),
        ("quotes", each_field(&text, |field| format!("\"{field}\"")).into()),
        ("spaces", each_field(&text, |field| format!(" {field} ")).into()),
        ("NA", missing_as("NA").into()),
        ("NULL", missing_as("NULL").into()),
        ("NaN", missing_as("NaN").into()),
        ("blank lines", format!("\n{}", text.replace("0\n", "0\n\n  \n")).into()),
        ("title", format!("Flights, late or not\nExported,2013\n\n{text}").into()),
        ("padded title", format!("late{}\n{text}", ",".repeat(16)).into()),
        ("separator rows", format!("{text}{}\n", ",".repeat(16)).into()),
        ("trailing separator", text.replace('\n', ",\n").into()),
        ("unnamed index", format!(",{}", text.trim_end().replace('\n', "\n7,")).into()),
        ("true and false", text.replace(",0\n", ",False\n").replace(",1\n", ",True\n").into()),
        ("gzip in two members", [gzip(first_half), gzip(second_half)].concat()),
        ("zstd", zstd::encode_all(text.as_bytes(), 1).unwrap()),
    ];
    for (name, bytes) in variants {
        scratch.write("saved", bytes);
        assert!(scratch.model(&format!("--data=saved {OPTIONS}")) == model, "{name}");
    }
}

#[test]
fn without_a_header_beside_evaluation_data_that_has_one() {
    let (scratch, text, model) = clean();
    let (header, rows) = text.split_once('\n').unwrap();
    scratch.write("bare.csv", rows);
    let columns: String = header.split(',').map(|name| format!(" --column={name}")).collect();
    assert!(scratch.model(&format!("--data=bare.csv --eval=test.csv {OPTIONS} {columns}")) == model);
    assert_eq!(scratch.predict(&format!("--data=bare.csv {columns}")), scratch.predict("--data=train.csv"));
    scratch.refuses(&format!("--data=bare.csv {OPTIONS}"), &["no column `late`", "--column"]);
    scratch
        .refuses(&format!("--data=bare.csv {OPTIONS} --column=late --column=x"), &["17 fields, but --column gives 2"]);
}

#[test]
fn in_a_folder_as_spark_writes_it_and_by_glob() {
    let (scratch, text, model) = clean();
    let (header, rows) = text.split_once('\n').unwrap();
    for (index, part) in rows.lines().collect::<Vec<_>>().chunks(5000).enumerate() {
        scratch.write(&format!("out/part-0000{index}.csv.gz"), gzip(&format!("{header}\n{}\n", part.join("\n"))));
    }
    scratch.write("out/part-00003.csv", "");
    scratch.write("out/part-00004.csv", header);
    for name in ["_SUCCESS", ".part-00000.csv.gz.crc", "_temporary/0/part-00000.csv"] {
        scratch.write(&format!("out/{name}"), "not data");
    }
    scratch.write("out[1].csv", &text);
    for data in ["out", "out/", "out/*", "./out/part-*.gz", "ou?", "out/**/*", "out[1].csv"] {
        assert!(scratch.model(&format!("--data={data} {OPTIONS}")) == model, "{data}");
    }
}

#[test]
fn with_columns_in_the_names_of_folders() {
    let scratch = Scratch::new();
    let groups = [("1", "a%2Fb", "a/b"), ("2", "__HIVE_DEFAULT_PARTITION__", ""), ("3", "c", "c")];
    let mut flat = "x,y,year,place\n".to_owned();
    for (index, (year, folder, place)) in groups.into_iter().enumerate() {
        let row = |row: usize| format!("{row},{}", row * index);
        scratch.write(&format!("out/year={year}/place={folder}/part-0.csv"), table("x,y", 20, row));
        flat.extend((0..20).map(|number| format!("{},{year},{place}\n", row(number))));
    }
    scratch.write("flat.csv", flat);
    let model = scratch.model("--data=flat.csv --label=y");
    for data in ["out", "./out/*", "out/*/*/*.csv"] {
        assert!(scratch.model(&format!("--data={data} --label=y")) == model, "{data}");
    }
}

#[test]
fn with_line_breaks_in_quotes_across_blocks() {
    let scratch = Scratch::new();
    let with_note =
        |note: &'static str| table("x,note,y", 40_000, move |row| format!("{},{note},{}", row % 9, row % 4));
    scratch.write("plain.csv", with_note("5\" nails"));
    scratch.write("broken.csv", with_note("\"one,\n\"\"two\"\"\r\n1,2,3\""));
    let model = |data| scratch.model(&format!("--data={data} --label=y --exclude=note --rounds=2"));
    assert!(model("plain.csv") == model("broken.csv"));
}

#[test]
fn a_text_column_keeps_the_spelling_of_digits_wherever_they_are() {
    let scratch = Scratch::new();
    let code = |row: usize| if row < 80_000 { ["007", "7"][row % 2] } else { ["other", "north", "south"][row % 3] };
    scratch.write("t.csv", table("code,y", 170_000, |row| format!("{},{}", code(row), code(row).len())));
    scratch.train("--data=t.csv --label=y --rounds=30");
    scratch.write("new.csv", "code\n007\n7\nother\n");
    assert_eq!(scratch.predictions("new.csv").iter().map(|value| value.round()).collect::<Vec<_>>(), [3.0, 1.0, 5.0]);
}

#[test]
fn the_users_own_missing_values_are_remembered_by_the_model() {
    let scratch = Scratch::new();
    let with_gap =
        |gap: &'static str| {
            table("x,y", 90, move |row| {
                if row % 3 == 0 { format!("{gap},50") } else { format!("{},{}", row % 5 * 2 + 1, row % 5) }
            })
        };
    scratch.write("empty.csv", with_gap(""));
    scratch.train("--data=empty.csv --label=y");
    let expected = scratch.predictions("empty.csv");
    for (gap, option) in [("?", "--na=?"), ("-999", "--na=-999"), ("4", "--param=missing=4")] {
        scratch.write("t.csv", with_gap(gap));
        scratch.train(&format!("--data=t.csv --label=y {option}"));
        assert_eq!(scratch.predictions("t.csv"), expected, "{option}");
    }
}

#[test]
fn what_may_be_a_slip_is_noted() {
    let scratch = Scratch::new();
    scratch.write("t.csv", "Sales\n,city,drink,y\n0,Paris,caf\u{e9},1\n1,paris.,cafe\u{301},2\n");
    let log = scratch.run("train --data=t.csv --label=y --model=model.json").succeeded().stderr;
    for note in
        ["header is on line 2", "column 1 has no name", "`Paris` and `paris.` count as different", "column `drink`"]
    {
        assert!(log.contains(note), "{log}");
    }
}
