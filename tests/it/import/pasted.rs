//! Commands as people paste them.

use std::fs::File;

use serde_json::json;

use super::Imported;
use crate::support::{AWKWARD_ARGUMENTS, Project, Ran};

const PLAIN: &str =
    "export DEPTH=8\nspark-submit --master local \\\n  --conf \"spark.a=b c\" \\\n  app.jar 'x y' $DEPTH\n";

#[test]
fn the_way_a_command_was_copied_changes_nothing() {
    let expected = Imported::text(PLAIN).blueprint();
    assert_eq!(expected["jobs"]["app"]["args"], json!(["x y", "{{vars.depth}}"]));
    let utf16 = format!("\u{feff}{PLAIN}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    assert_eq!(Imported::text(utf16).blueprint(), expected);
    for copy in [
        format!("\u{feff}{}", PLAIN.replace('\n', "\r\n")),
        format!("Here's how. It isn't \"hard:\nspark-submit is the tool.\n```sh\n{PLAIN}```\nThat's all (really"),
        PLAIN.replace("\"spark.a=b c\"", "“spark.a=b c”").replace("'x y'", "‘x y’").replace("--", "–"),
        PLAIN.replace("--master ", "—master=").replace("  ", "\u{a0}\u{a0}").replace("\\\n", "\\  \n"),
        PLAIN
            .replace("export", "[hadoop@ip-10-0-0-1 ~]$ export")
            .replace("spark-submit", "$ spark-submit")
            .replace("\n  ", "\n> "),
        PLAIN.replace('\n', "\n\n"),
        PLAIN.replace("\\\n", "\\"),
        PLAIN.replace("\\\n", "^\n"),
        PLAIN
            .replace("spark-submit", "date && sudo -H -iu hadoop nohup \"$SPARK_HOME\"/bin/spark-submit")
            .replace("$DEPTH", "$DEPTH >log 2>&1 &"),
        PLAIN.replace("export DEPTH=8\n", "DEPTH=${DEPTH:-8}; "),
    ] {
        let imported = Imported::text(&copy);
        assert_eq!(imported.blueprint(), expected, "{copy}");
        assert_eq!(imported.notes().len(), 1, "{copy}\n{:?}", imported.notes());
    }
}

#[test]
fn a_dash_is_standard_input() {
    let imported = Imported::text(PLAIN);
    let piped =
        imported.project.command("import -").stdin(File::open(imported.project.path("commands.sh")).unwrap()).output();
    let piped = Ran::from(piped.unwrap()).exits(0);
    assert_eq!(piped.stdout.replace("standard input", "commands.sh"), imported.ran.stdout);
}

#[test]
fn text_stays_text() {
    let templates = [
        "{{vars.x}}",
        r"\{{a}}",
        r"\\{{",
        "{{{a}}}",
        "{{{{a}}}}",
        "{{!c}}",
        "\u{1b}[31m",
        "'''\"\"\"# x",
        "007",
        "a\u{7f}b\u{9b}",
    ];
    let texts: Vec<&str> = AWKWARD_ARGUMENTS.into_iter().chain(templates).collect();
    let quoted: Vec<String> = texts.iter().map(|text| format!("'{}'", text.replace('\'', r"'\''"))).collect();
    let imported = Imported::text(format!("spark-submit --master local app.jar {}", quoted.join(" ")));
    assert_eq!(imported.arguments(""), texts);

    let commands = r#"A='{{b}}'; N=007; spark-submit --master local app.jar "{$A}" "\\$A" "{{$N}}}" $A$N"#;
    assert_eq!(Imported::text(commands).arguments(""), ["{{{b}}}", r"\{{b}}", "{{007}}}", "{{b}}007"]);
}

#[test]
fn variables_mean_what_they_would_in_a_shell_and_nothing_runs() {
    let imported = Imported::text(
        r#"
        DAY=$(touch ran)
        OPTIONS="--master local --driver-memory 2g"; NONE=
        MORE=(--conf spark.a=1  # a comment
              --conf "spark.b=2 3")
        N=0; N=1 FIRST=part-$N; N=2
        MODE=fast spark-submit $OPTIONS $NONE "${MORE[@]}" $EXTRA app.jar $DAY "$NONE" $FIRST $N '$N' `touch ran`
        "#,
    );
    assert_eq!(imported.arguments("--var day=mon --var touch=t"), ["mon", "", "part-1", "2", "$N", "t"]);
    let job = &imported.blueprint()["jobs"]["app"];
    assert_eq!(job["conf"], json!({ "spark.a": "1", "spark.b": "2 3" }));
    assert_eq!((&job["driver"], &job["env_vars"]), (&json!({ "memory": "2g" }), &json!({ "MODE": "fast" })));
    imported.assert_notes(&["`${EXTRA}`: it seems to stand for options"]);
    assert!(!imported.project.path("ran").exists());
}

#[test]
fn what_a_shell_would_not_have_passed_on_is_reported() {
    let imported = Imported::text(
        "export SEED=1\nsource env.sh\nfor x in a b; do\nspark-submit --master local \\\n  --driver-memory 2g\n  \
         --executor-memory 8g \\\n  app.jar\ndone\nThen run spark-submit --class B b.jar again.\n",
    );
    imported.assert_notes(&[
        "line 1: left out `export SEED`",
        "line 2: left out `source env.sh`",
        "line 3: conditions and loops",
        "line 6: left out `--executor-memory 8g app.jar`: the command ends on line 5",
        "line 9: left out `Then run",
    ]);
    assert_eq!(imported.blueprint()["vars"], json!({ "application": { "required": true } }));
}

#[test]
fn what_only_a_shell_would_expand_is_reported() {
    let imported = Imported::text("spark-submit --master local[*] app.jar *.csv ~/data \\\n# old\n  --new");
    imported.assert_notes(&[
        "a `*` stays",
        "the `~` of `~/data`",
        "`--new`: the command ends on line 2; move that comment",
    ]);
    assert_eq!(imported.arguments(""), ["*.csv", "~/data"]);
}

#[test]
fn a_command_that_a_shell_might_not_run_as_written_is_noted() {
    let submit = "spark-submit --master local app.jar";
    for (text, note) in [
        ("test -e done || SUBMIT", "line 1: after `||`"),
        ("SUBMIT || \\\nSUBMIT", "line 2: after `||`"),
        ("exit 0\nSUBMIT", "line 2: a shell may never reach this command, for the `exit` on line 1"),
        ("ssh host <<'EOF'\nSUBMIT\nEOF\nSUBMIT", "line 2: this command is in the here-document of line 1"),
        ("cd jobs && SUBMIT", "line 1: changes of folder"),
        ("pushd jobs\nSUBMIT\nSUBMIT", "line 1: changes of folder"),
        ("train()\n{\n  SUBMIT\n}", "line 1: functions are not followed"),
        ("function train {\n  SUBMIT\n}", "line 1: functions are not followed"),
        ("SUBMIT\n\\\n  --depth 8", "line 3: left out `--depth 8`"),
        ("SUBMIT\nssh host spark-submit b.py", "line 2: left out `ssh host spark-submit b.py`"),
        ("SUBMIT\n\"$SPARK_SUBMIT\" --class B b.jar", "line 2: left out `\"$SPARK_SUBMIT\" --class"),
    ] {
        let imported = Imported::text(text.replace("SUBMIT\"", "@").replace("SUBMIT", submit).replace('@', "SUBMIT\""));
        imported.assert_notes(&[note]);
        assert_eq!(imported.notes().len(), 2, "{text}\n{:?}", imported.notes());
    }
    let guarded = Imported::text(format!("date || exit 1\n{submit} || exit\n{submit}\ncd ..\nexit"));
    assert_eq!(guarded.notes().len(), 1, "{:?}", guarded.notes());
}

#[test]
fn bad_input_is_refused_with_its_place() {
    let cluster = "aws emr create-cluster --name a \\\n";
    let project = Project::new("");
    for (commands, message) in [
        ("Nothing but prose.".to_owned(), "has no command to import"),
        (
            "\n\nspark-submit --name 'a app.jar\n".to_owned(),
            "commands.sh:3: the ' that opens on line 3 is never closed",
        ),
        ("spark-submit --exector-memory 8g app.jar".to_owned(), "did you mean --executor-memory?"),
        ("spark-submit --class".to_owned(), "--class has no value"),
        (format!("{cluster}--configurations '[{{\"a\": }}]'"), "commands.sh:2: cannot read --configurations"),
        (format!("{cluster}--steps Args=[a,b"), "a `]` is missing at its end"),
        (format!("{cluster}--steps Args={}", "[".repeat(50_000)), "nested more than 32 deep"),
        (format!("{cluster}--steps {}", "[".repeat(50_000)), "recursion limit"),
        (format!("A=aaaaaaaa\n{}", "A=$A$A\n".repeat(60)), "expand to over 8 MiB"),
        (format!("A=\n{}spark-submit $A", "A=$A$A\n".repeat(60)), "expand to over 8 MiB"),
        ("x".repeat(2 << 20), "larger than 1 MiB"),
        ("spark-submit \0".to_owned(), "not UTF-8 text"),
    ] {
        project.write("commands.sh", commands);
        assert_eq!(project.run("import commands.sh").exits(1).says(message).stdout, "");
    }
    project.run("import absent.sh").exits(1).says("cannot read absent.sh");
}

#[test]
fn commands_behind_eval_and_line_numbers_are_read() {
    let submit = "spark-submit --master local app.jar";
    for (text, arguments) in [
        (format!("run=\"{submit} 'a b'\"\nID=$(eval $run)"), &["a b"][..]),
        (format!("N=2\nrun='{submit} $N'\neval \"$run\" c"), &["2", "c"]),
        (format!("run=\"{submit} a\"\n$run 'b c'"), &["a", "b c"]),
        (format!("eval {submit} \"'a b'\""), &["a b"]),
        (format!("1. {submit} \\\n2. a"), &["a"]),
        (format!("     9\t# Fit\n    10\t{submit} \\\n    11\t  7"), &["7"]),
        (format!("Do this:\n\n1. {submit} a\n\n2. Wait."), &["a"]),
        (format!("{submit} \\\n  1 \\\n  2"), &["1", "2"]),
    ] {
        let imported = Imported::text(&text);
        assert_eq!(imported.arguments(""), arguments, "{text}");
        assert!(imported.notes().iter().all(|note| !note.contains("left out")), "{text}: {:?}", imported.notes());
    }
}

#[test]
fn where_there_is_no_command_the_error_says_why() {
    for (text, reason) in [
        (
            "aws emr create-cluster\n  --release-label emr-7.3.0 \\\n  --instance-count 2",
            "the command ends on line 1; add a backslash",
        ),
        ("run='spark-submit --master local app.jar'", "line 1: left out `run=spark-submit"),
    ] {
        let project = Project::empty();
        project.write("commands.sh", text);
        project.run("import commands.sh").exits(1).says("has no command to import").says(reason);
    }
}
