//! A broken or ambiguous file is refused with its place and a fix, and no model is written.

use crate::support::{Scratch, table};

#[test]
fn a_bad_row_is_named_by_file_line_and_column() {
    let scratch = Scratch::new();
    let cases: &[(&str, &[&str])] = &[
        ("1,a,1", &["line 50002: the row has 3 fields, but the table has 4 columns"]),
        ("1,a,b,1,1", &["line 50002: the row has 5 fields", "in quotes"]),
        ("twelve,a,1,1", &["line 50002, column `x`: `twelve` is not a number", "--na", "--text"]),
        ("\"1,234\",a,1,1", &["line 50002, column `x`: `1,234` is not a number", "--decimal comma"]),
        ("inf,a,1,1", &["line 50002, column `x`: the value is infinite"]),
        ("1e39,a,1,1", &["line 50002, column `x`: the value is beyond"]),
        ("1,a,1,", &["line 50002, column `y`: the label is missing"]),
        ("1,a,1,2", &["line 50002, column `y`: the label is 2", "between 0 and 1"]),
        ("1,a,1,yes", &["line 50002, column `y`: `yes` is not a number"]),
        ("1,a,-1,1", &["line 50002, column `w`: the weight is negative"]),
        ("1,a,,1", &["line 50002, column `w`: the weight is missing"]),
        ("1,\"a,1,1", &["line 50002: a quote is never closed"]),
        ("1,\"a\"b,1,1", &["line 50002: a quoted field goes on"]),
        ("x,kind,w,y", &["line 50002: the header is repeated"]),
    ];
    let good = |row: usize| format!("{row},k{},1,{}", row % 3, row % 2);
    scratch.write("good.csv", table("x,kind,w,y", 10, good));
    let options = "--label=y --weight=w --objective=binary:logistic";
    for (bad, phrases) in cases {
        scratch.write(
            "t.csv",
            table("x,kind,w,y", 60_000, |row| if row == 50_000 { (*bad).to_owned() } else { good(row) }),
        );
        scratch.refuses(&format!("--data=t.csv {options}"), &[&["t.csv, line"], *phrases].concat());
        scratch.refuses(&format!("--data=good.csv --eval=t.csv {options}"), &["t.csv, line 50002"]);
    }
}

#[test]
fn a_bad_file_is_named() {
    let scratch = Scratch::new();
    let cases: &[(&[u8], &str)] = &[
        (b"", "t.csv is empty"),
        (b"\n \n", "t.csv is empty"),
        (b"x,y\n", "t.csv has no rows"),
        (b"x,y\n1,1\n2,1\n", "column `y`: every row has the same class, `1`"),
        (b"x,y\n1,no\n2,yes\n3,Yes\n", "line 4, column `y`: the label `Yes` is one class too many"),
        (b"x,x,y\n1,2,1\n", "two columns called `x`"),
        (b"y\n1\n0\n", "no column left"),
        (b"x,Y\n1,0\n", "did you mean `Y`?"),
        (b"1,0\nx,y\n2,1\n", "line 1 looks like data, but the header is on line 2"),
        (b"t,x,y\r\n\"a\r\nb\",1,0\r\n\r\nc,2\r\n", "line 5: the row has 2 fields"),
        (b"x,y\ncaf\xe9,1\ntea,0\n", "line 2, column `x`: `caf\u{fffd}` is not UTF-8"),
        (b"x,y\n$5,1\n$7,0\n", "line 2, column `x`: `$5` is not a number"),
        (b"x\ty\n1,234\t1\n2,500\t0\n", "`1,234` is not a number"),
        (b"x;y\n1,5;1\n2,25;0\n1.234;0\n", "line 4, column `x`: `1.234` is not a number"),
        (b"PK\x03\x04\x14\x00", "a zip archive or a spreadsheet"),
        (b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03\xab\xd0", "cannot read t.csv"),
        (b"PAR1\x15\x04 cut short", "cannot read t.csv"),
        (b"x\0,\0y\0\n\0", "not a text file in UTF-8"),
    ];
    for (content, phrase) in cases {
        scratch.write("t.csv", content);
        scratch.refuses("--data=t.csv --label=y --objective=binary:logistic", &["t.csv", phrase]);
    }
}

#[test]
fn labels_must_suit_the_objective() {
    let scratch = Scratch::new();
    for (label, options, phrase) in [
        ("-1", "--objective=count:poisson", "must be 0 or more"),
        ("-1", "--objective=reg:tweedie", "must be 0 or more"),
        ("2", "--objective=reg:logistic", "between 0 and 1"),
        ("1.5", "--objective=multi:softprob", "a whole number"),
        ("3", "--objective=multi:softprob --param=num_class=3", "from 0 to 2"),
        ("tall", "--objective=reg:squarederror", "`tall` is not a number"),
        ("tall", "", "set the objective to binary:logistic"),
    ] {
        scratch.write("t.csv", format!("x,y\n1,0\n2,1\n3,{label}\n"));
        scratch.refuses(&format!("--data=t.csv --label=y {options}"), &["line 4, column `y`", phrase]);
    }
    scratch.write("t.csv", "x,y\n1,no\n2,yes\n");
    for (eval, phrase) in
        [("1,no\n2,maybe", "line 3, column `y`: the training data has no class"), ("1,no", "`auc` needs two")]
    {
        scratch.write("e.csv", format!("x,y\n{eval}\n"));
        scratch.refuses("--data=t.csv --eval=e.csv --label=y --objective=binary:logistic", &["e.csv", phrase]);
    }
    scratch.write("t.csv", "x,w,y\n1,1e30,3e38\n2,1,-3e38\n");
    scratch.refuses("--data=t.csv --label=y --weight=w", &["overflowed"]);
}

#[test]
fn a_bad_location_is_named() {
    let scratch = Scratch::new();
    scratch.write("mixed/a.csv", "x,y\n1,2\n");
    scratch.write("mixed/b.csv", "z,y\n1,2\n");
    scratch.write("done/_SUCCESS", "");
    for (data, phrase) in [
        ("absent.csv", "cannot read absent.csv"),
        ("*.tsv", "found no file at *.tsv"),
        ("done", "found no file at done"),
        ("mixed", "mixed/b.csv lacks the column `x`"),
        ("gs://bucket/data", "gs:// is not supported"),
        ("hdfs://host/data", "set GPUPLAN_WEBHDFS"),
        ("webhdfs://host/data", "host or port"),
    ] {
        scratch.refuses(&format!("--data={data} --label=y"), &[phrase]);
    }
}

#[test]
fn limits_are_stated() {
    let scratch = Scratch::new();
    let columns: String = (0..20_000).map(|column| format!(",c{column}")).collect();
    for (content, phrase) in [
        (format!("y{columns}\n"), "20001 columns; the limit is 20000"),
        (format!("x,y\n1,1\n{},1\n", "9".repeat(5 << 20)), "line 3: the row is longer than the limit of 4 MiB"),
    ] {
        scratch.write("t.csv", content);
        scratch.refuses("--data=t.csv --label=y", &[phrase]);
    }
    scratch.write("t.csv", table("id,y", 70_000, |row| format!("n{row},1")));
    scratch.refuses("--data=t.csv --label=y --feature=id", &["column `id`: it has more than 65535"]);
}
