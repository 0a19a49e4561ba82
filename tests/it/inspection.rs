//! What `validate` finds inside local jars and tables.

use std::io::Write;

use crate::support::{Project, Ran, class_file, jar_of, jar_running, tier};

const SPARK: &str = "version = 1\nname = 'x'\n[jobs.etl]\nkind = 'spark'\napplication = 'app.jar'\n";
const TRAIN: &str = "version = 1\nname = 'x'\n[jobs.fit]\nkind = 'train'\n";

fn validate_jar(jar: &[u8], keys: &str) -> Ran {
    let project = Project::new(&[SPARK, keys].concat());
    project.write("app.jar", jar);
    project.run("validate --format json")
}

#[test]
fn what_is_no_whole_jar_is_refused() {
    let jar = jar_running("a.Main");
    let not_a_class = jar_of(&[("a/Main.class", b"text")]);
    let mut damaged = jar.clone();
    damaged[..4].fill(0);
    for bytes in
        [&b""[..], b"version https://git-lfs.github.com/spec/v1\n", &jar[..jar.len() - 9], &not_a_class, &damaged]
    {
        assert_eq!(validate_jar(bytes, "main_class = 'a.Main'").exits(1).diagnostics(), ["5 bad-jar"]);
    }
    let behind_a_script = [b"#!/bin/sh\nexec java -jar $0\n", &jar[..]].concat();
    assert_eq!(validate_jar(&behind_a_script, "").exits(0).diagnostics(), [""; 0]);

    let project = Project::new(&SPARK.replace("app.jar", "app.py"));
    project.write("app.py", "print(1)");
    assert_eq!(project.run("validate --format json").exits(0).diagnostics(), [""; 0]);
}

#[test]
fn a_main_class_must_be_named_and_present() {
    let class = class_file(8);
    let jar = jar_of(&["ml/GPUMain.class", "ml/GPUMain$.class", "ml/Outer$Inner.class"].map(|name| (name, &class[..])));
    assert_eq!(validate_jar(&jar, "").exits(1).says("names no Main-Class").diagnostics(), ["5 main-class"]);
    assert_eq!(validate_jar(&jar, "main_class = 'ml.GPUMain'").exits(0).diagnostics(), [""; 0]);
    let slips = ["ml.GpuMain", "ml.GPUMian", "GPUMain", "other.GPUMain", "ml/GPUMain", "ml.GPUMain.class"];
    for (written, meant) in
        slips.map(|slip| (slip, "ml.GPUMain")).into_iter().chain([("ml.Outer.Inner", "ml.Outer$Inner")])
    {
        let ran = validate_jar(&jar, &format!("main_class = '{written}'")).exits(1);
        assert_eq!(ran.says(&format!("did you mean `{meant}`?")).diagnostics(), ["6 main-class"]);
    }
    let elsewhere = "main_class = 'lib.Main'\nconf.'spark.jars.packages' = 'a:b:1'";
    assert_eq!(validate_jar(&jar, elsewhere).exits(0).diagnostics(), ["6 main-class"]);
}

#[test]
fn a_manifest_is_read_as_java_reads_it() {
    let manifest =
        b"Manifest-Version: 1.0\r\nmain-class: ml.Gr\xC3\r\n \xB6sse\r\n\r\nName: a\r\nMain-Class: Other\r\n";
    let with_class = |name| jar_of(&[("META-INF/MANIFEST.MF", &manifest[..]), (name, &class_file(8))]);
    assert_eq!(validate_jar(&with_class("ml/Grösse.class"), "").exits(0).diagnostics(), [""; 0]);
    validate_jar(&with_class("Other.class"), "").exits(1).says("no class `ml.Grösse`, which its manifest names");
}

#[test]
fn a_real_jar_is_found_within_a_folder() {
    let Some(jar) = tier("spark", "GPUPLAN_BED_JAR") else { return };
    let project = Project::new(&SPARK.replace("app.jar", "{{artifacts.lib}}/app.jar"));
    project.write("lib/app.jar", std::fs::read(jar).unwrap());
    project.set("artifacts/lib/source", "'lib'");
    project.run("validate").exits(0);
    project.set("jobs/etl/main_class", "'bed.Simple'");
    project.run("validate").exits(1).says("did you mean `bed.Sample`?");
}

#[test]
fn a_misspelt_column_is_found_at_its_line() {
    let keys = "data = 'train.csv'\nlabel = 'Y'\nweight = 'wait'\nfeatures = [\n'size',\n'color',\n]\n\
                exclude = ['id']\ntext_columns = ['colour', 'sise']";
    let ran = Project::new(&[TRAIN, keys].concat()).run("validate --format json").exits(1);
    assert_eq!(ran.diagnostics(), [6, 7, 10, 12, 13].map(|line| format!("{line} unknown-column")));
    ran.says("did you mean `y`?").says("did you mean `colour`?").says("it has `size`, `colour`, `y`;");
}

#[test]
fn whatever_training_accepts_passes() {
    let rows = "1;0\n2;1\n3;0\n4;1\n";
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    write!(gzip, "\u{feff}Report of May\n\n x ;\"y\"\n{rows}").unwrap();
    let gzip = gzip.finish().unwrap();
    let cases = [
        "data = 'titled.gz'\nfeatures = ['x']",
        "data = 'bare.csv'\ncolumns = ['x', 'y']\nfeatures = ['x']",
        "data = 'parts'\nexclude = ['day']",
        "data = 'mixed/*/b*.csv'\nfeatures = ['day']",
        "data = '{{artifacts.some}}'\nfeatures = ['x']\n[artifacts.some]\nsource = 'mixed'\ninclude = ['*/b.csv']",
    ];
    for keys in cases {
        let project = Project::new(&[TRAIN, "label = 'y'\nrounds = 1\n", keys].concat());
        project.write("titled.gz", &gzip);
        project.write("bare.csv", rows);
        project.write("parts/_SUCCESS", "a,b");
        project.write("parts/day=1/a.csv", "");
        project.write("mixed/day=1/a.csv", "other,columns\n1,2\n");
        for folder in ["parts", "mixed"] {
            project.write(&format!("{folder}/day=1/b.csv"), format!("x;y\n{rows}"));
        }
        let ran = project.run("validate --format json").exits(0);
        assert_eq!((&*ran.stderr, ran.json()["unchecked"].to_string()), ("", "[]".to_owned()), "{keys}");
        project.apply();
        project.set("jobs/fit/weight", "'w'");
        project.run("validate").exits(1).says("unknown-column");
    }
}

#[test]
fn a_table_that_cannot_be_read_is_an_error() {
    let project = Project::new(&[TRAIN, "data = 'train.csv'\nlabel = 'y'"].concat());
    project.write("train.csv", jar_running("Spreadsheet"));
    let ran = project.run("validate --format json").exits(1).says("a zip archive or a spreadsheet");
    assert_eq!(ran.json()["diagnostics"][0]["code"], "bad-table");
}
