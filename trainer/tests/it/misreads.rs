//! Tables that could be read in two ways: each is read as its author meant it, or refused.

use crate::support::{Scratch, table};

#[test]
fn what_is_ambiguous_is_refused() {
    let sparse = table("x,y", 50, |row| if row % 5 < 3 { format!("?,{row}") } else { format!("{row}.5,{row}") });
    for (content, phrases) in [
        (&sparse[..], &["line 2, column `x`: `?` is not a number", "--na"][..]),
        ("x,y\n1,1\noops,2\n", &["line 3, column `x`"]),
        ("x;y\n950;1\n1.200;2\n12.500;3\n", &["decimals or thousands", "--decimal point"]),
        ("c\ty\n\"\t1\nb\t2\nc\t3\n\"\t4\nb\t2\n", &["line 2", "lone quote"]),
        ("c,y\na,1\nc,y\nb,2\n", &["line 3", "header is repeated"]),
    ] {
        let scratch = Scratch::new();
        scratch.write("t.csv", content);
        scratch.refuses("--data=t.csv --label=y", phrases);
    }
}

#[test]
fn labels_that_are_names_are_not_taken_for_hundreds_of_classes() {
    let scratch = Scratch::new();
    scratch.write("t.csv", "x,y\n1,100\n2,200\n3,900\n");
    scratch.refuses("--data=t.csv --label=y --objective=multi:softprob", &["901 classes", "--text"]);
}

#[test]
fn a_missing_number_matches_by_value() {
    let scratch = Scratch::new();
    let models = ["", "-999", "-999.0"].map(|gap| {
        scratch.write(
            "t.csv",
            table("x,y", 40, |row| if row % 4 == 0 { format!("{gap},50") } else { format!("{row},{row}") }),
        );
        scratch.model("--data=t.csv --label=y --rounds=2 --na=-999")
    });
    assert!(models[0] == models[1] && models[0] == models[2]);
}

#[test]
fn a_category_is_found_in_either_spelling_of_a_whole_number() {
    let scratch = Scratch::new();
    scratch.write("t.csv", table("x,y", 40, |row| format!("{}.0,{}", row % 4, row % 4 * 10)));
    scratch.write("plain.csv", table("x", 40, |row| (row % 4).to_string()));
    scratch.train("--data=t.csv --label=y --text=x");
    assert_eq!(scratch.predictions("plain.csv"), scratch.predictions("t.csv"));
}

#[test]
fn a_folder_called_nan_is_a_category() {
    let scratch = Scratch::new();
    scratch.write("t/c=Nan/a.csv", "x,y\n1,1\n");
    scratch.write("t/c=Tak/a.csv", "x,y\n1,5\n");
    scratch.write("one.csv", "x,y,c\n1,1,Nan\n1,5,Tak\n");
    assert!(scratch.model("--data=t --label=y") == scratch.model("--data=one.csv --label=y"));
}

#[test]
fn only_a_foreign_models_names_outside_ascii_are_doubted() {
    let scratch = Scratch::new();
    scratch.write("t.csv", "c,y\nGenève,1\nLyon,5\n");
    scratch.write("new.csv", "c\nParis\n");
    let mut model: serde_json::Value = serde_json::from_str(&scratch.model("--data=t.csv --label=y")).unwrap();
    assert_eq!(scratch.predictions("new.csv").len(), 1);
    model["learner"]["attributes"] = serde_json::json!({});
    scratch.write("model.json", model.to_string());
    scratch.run("predict --model=model.json --data=new.csv --out=p.csv").failed_with(&["`Paris`", "garbles"]);
}

#[test]
fn no_output_overwrites_a_part_of_the_input() {
    let scratch = Scratch::new();
    scratch.write("parts/1.csv", "x,y\n1,1\n2,2\n");
    scratch.train("--data=parts --label=y");
    scratch.run("train --data=parts --label=y --model=parts/1.csv").failed_with(&["also an input"]);
    scratch.run("predict --model=model.json --data=parts/*.csv --out=parts/1.csv").failed_with(&["also an input"]);
    assert_eq!(scratch.read("parts/1.csv"), "x,y\n1,1\n2,2\n");
}
