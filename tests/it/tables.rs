//! What `validate` and `plan` find in the start of a table, and the trainer's keys in a job.

use serde_json::json;

use crate::support::{Bed, Project};

const HEAD: &str = "version = 1\nname = 'tables'\n";

/// With an identifier, a date, and no label in every tenth row.
fn orders(rows: usize) -> String {
    let row = |row: usize| {
        let late = if row % 10 == 9 { "" } else { ["no", "yes"][usize::from(row % 7 < 3)] };
        format!("o{row},2024-03-{:02},{},{},{late}\n", row % 28 + 1, row % 7, ["air", "sea"][row % 2])
    };
    format!("order,day,size,route,late\n{}", String::from_iter((0..rows).map(row)))
}

fn project(jobs: &str) -> Project {
    let project = Project::new(&[HEAD, jobs].concat());
    project.write("orders.csv", orders(400));
    project.write("new.csv", "day,route\n2024-04-01,air\n");
    project
}

const FIT: &str = "[jobs.fit]\nkind = 'train'\ndata = 'orders.csv'\nlabel = 'late'\nobjective = 'binary:logistic'\n\
                   unlabelled = 'skip'\n";

#[test]
fn what_the_start_of_a_table_shows_is_found_at_once() {
    let jobs = "[jobs.gaps]\nkind = 'train'\ndata = 'orders.csv'\nlabel = 'late'\nobjective = 'binary:logistic'\n\
                [jobs.words]\nkind = 'train'\ndata = 'orders.csv'\nlabel = 'route'\n\
                [jobs.narrow]\nkind = 'train'\ndata = 'orders.csv'\nlabel = 'size'\neval = 'new.csv'\n\
                [jobs.score]\nkind = 'predict'\nmodel = '{{jobs.fit.model}}'\ndata = 'new.csv'\nkeep = ['rout']\n";
    let ran = project(&[jobs, FIT].concat()).run("validate --format json").exits(1);
    let found = [
        "5 bad-table",
        "10 bad-table",
        "16 unknown-column",
        "16 unknown-column",
        "20 unknown-column",
        "21 unknown-column",
    ];
    assert_eq!(ran.diagnostics(), found);
    ran.says("\"orders.csv, line 11, column `late`: the label is missing")
        .says(r#"`unlabelled = \"skip\"`"#)
        .says("`air` is not a number")
        .says("no column `late`, which training needs")
        .says("no column `size`, which the model needs")
        .says("did you mean `route`?");
}

#[test]
fn a_models_file_says_which_columns_it_needs() {
    let project = project("[jobs.score]\nkind = 'predict'\nmodel = 'm.ubj'\ndata = 'new.csv'\n");
    project.run("train --data orders.csv --label size --exclude late --model m.ubj").exits(0);
    project.run("validate").exits(0);
    project.write("new.csv", "route\nair\n");
    project.run("validate").exits(1).says("no column `day`, which the model needs");
}

#[test]
fn a_model_too_large_to_read_is_listed_as_unchecked() {
    let project = project("[jobs.score]\nkind = 'predict'\nmodel = 'm.json'\ndata = 'new.csv'\n");
    project.run("train --data orders.csv --label size --exclude late --model m.json").exits(0);
    assert_eq!(project.plan()["unchecked"], json!([]));
    project.write("m.json", project.read("m.json") + &" ".repeat(16 << 20));
    let reason = "`jobs.score.model` has over 16 MiB, so the columns that it needs were not read";
    assert_eq!(project.plan()["unchecked"], json!([{ "code": "columns", "reason": reason }]));
}

#[test]
fn categories_without_names_need_category_codes() {
    let project = project("[jobs.score]\nkind = 'predict'\nmodel = 'm.json'\ndata = 'new.csv'\n");
    project.run("train --data orders.csv --label size --feature route --model m.json").exits(0);
    let mut model: serde_json::Value = serde_json::from_str(&project.read("m.json")).unwrap();
    // As XGBoost saved it before 3.1.
    model["learner"]["gradient_booster"]["model"].as_object_mut().unwrap().remove("cats").unwrap();
    model["learner"]["attributes"] = json!({});
    project.write("m.json", model.to_string());
    project.run("validate").exits(1).says("`category_codes`");
    project.set("jobs/score/category_codes", "true");
    project.run("validate").exits(0);
}

#[test]
fn a_path_into_an_output_must_be_the_file_that_publish_makes_it() {
    let check = |publish: &str, keys: &str| {
        let project = project(&format!("[jobs.use]\n{keys}\n{FIT}publish = '{publish}'"));
        project.write("app.py", "");
        project.run("validate --format json").diagnostics()
    };
    let spark = "kind = 'spark'\napplication = 'app.py'";
    for keys in [
        "kind = 'predict'\ndata = 'orders.csv'\nmodel = '{{jobs.fit.output}}/model.json'".to_owned(),
        format!("{spark}\nargs = ['--model={{{{jobs.fit.output}}}}/model.json,a']"),
        format!("{spark}\nargs = ['select * from json.`{{{{jobs.fit.output}}}}/model.json`']"),
        format!("{spark}\nfiles = ['{{{{jobs.fit.output}}}}/model.json#m']"),
        format!("{spark}\nconf.'spark.model' = '{{{{jobs.fit.output}}}}/model.json'"),
        format!("{spark}\nenv_vars.MODEL = '{{{{jobs.fit.output}}}}/model.json'"),
    ] {
        assert_eq!(check("m.json", &keys), [""; 0], "{keys}");
        assert_eq!(check("m.ubj", &keys), ["6 unknown-reference"], "{keys}");
        assert_eq!(check("m.ubj", &keys.replace(".json", ".*")), [""; 0], "{keys}");
        assert_eq!(check("m.pkl", &keys.replace(".json", ".pkl")), ["13 bad-destination"], "{keys}");
    }
}

#[test]
fn a_job_is_held_to_what_is_known_and_to_no_more() {
    let upstream = "[jobs.prep]\nkind = 'predict'\nmodel = 's3://lake/m.json'\ndata = 'new.csv'\n";
    let check = |keys: &str| {
        let project = project(&format!("[jobs.fit]\nkind = 'train'\n{keys}\n{upstream}"));
        project.write("few.csv", "route,late\nair,yes\n");
        project.write("codes.csv", "route,late\nair,0\nsea,1\n");
        project.run("train --data codes.csv --label late --model m.json").exits(0);
        project.run("validate --format json").diagnostics()
    };
    let binary = "label = 'late'\nobjective = 'binary:logistic'";
    let continued = format!("data = 'orders.csv'\n{binary}\ninit_model = 's3://lake/m.json'\neval = 'few.csv'");
    assert_eq!(check(&format!("{continued}\nunlabelled = 'skip'")), [""; 0]);
    assert_eq!(check(&continued), ["5 bad-table"]);
    assert_eq!(check(&format!("eval = 'few.csv'\ndata = 'codes.csv'\n{binary}")), ["5 bad-table"]);
    assert_eq!(check(&format!("init_model = 'm.json'\ndata = 'codes.csv'\n{binary}")), ["5 bad-table"]);
    assert_eq!(
        check(&format!("eval = 'new.csv'\ndata = '{{{{jobs.prep.predictions}}}}'\n{binary}")),
        ["5 unknown-column"]
    );
}

#[test]
fn a_column_that_may_yet_be_an_identifier_is_only_warned_of() {
    let project =
        project(&[FIT, "[jobs.score]\nkind = 'predict'\nmodel = '{{jobs.fit.model}}'\ndata = 'new.csv'"].concat());
    project.write("new.csv", "day,size\n2024-04-01,1\n");
    project.run("validate").exits(1);
    project.write("orders.csv", orders(100_000));
    project.run("validate").exits(0).says("no column `route`, which the model needs unless it is an identifier");
}

#[test]
fn a_partition_of_a_delta_table_is_refused_before_it_is_uploaded_without_its_log() {
    let project = project(&FIT.replace("orders.csv", "lake/month=3"));
    project.write("lake/month=3/part-0.csv", orders(40));
    project.run("validate").exits(0);
    project.write("lake/_delta_log/0.json", "{}");
    project.run("validate").exits(1).says("lake is a Delta table");
}

#[test]
fn keys_that_cannot_work_are_refused() {
    for (keys, found) in [
        ("holdout = 1.5", "9 bad-value"),
        ("holdout = { column = 'day', from = 'March' }", "9 bad-value"),
        ("holdout = { column = 'date', from = 2024-03-20 }", "9 unknown-column"),
        ("holdout = 0.2\nfolds = 3", "10 conflicting-keys"),
        ("rounds = 3\nparams.n_estimators = 4", "10 conflicting-keys"),
        ("group = 'route'", "9 trainer-setting"),
        ("date_format = 'soon'", "9 bad-value"),
        ("publish = 'model.pkl'", "9 bad-destination"),
    ] {
        assert_eq!(
            project(&[FIT, keys].concat()).run("validate --format json").exits(1).diagnostics(),
            [found],
            "{keys}"
        );
    }
}

#[test]
fn jobs_take_the_trainers_keys_and_apply_shows_its_notes() {
    let more = "positive_class = 'no'\nholdout = { column = 'day', from = 2024-03-22 }\npublish = 'out/fit.ubj'\n\
                params = { n_estimators = 4, nthread = 1, tree_method = 'gpu_hist' }\n\
                [jobs.more]\nkind = 'train'\ndata = 'orders.csv'\nlabel = 'late'\nobjective = 'binary:logistic'\n\
                unlabelled = 'skip'\ninit_model = '{{jobs.fit.model}}'\nrounds = 2\nfolds = 3\n\
                [jobs.score]\nkind = 'predict'\nmodel = '{{jobs.more.model}}'\ndata = 'orders.csv'\nkeep = ['order']\n\
                label = 'late'\ncontributions = true\npublish = 'out/scores.parquet'\n";
    let project = project(&[FIT, more].concat());
    project.apply().says(
        "note: jobs.fit: orders.csv: left out, as an identifier or a row index: `order`; \
         to keep one, list it and all other features with `features`",
    );
    let whose = ["fit", "more", "score"].map(|job| project.output(job)["metrics_on"].clone());
    assert_eq!(whose, ["holdout", "folds", "eval"]);
    assert!(project.output("score")["predictions"].as_str().unwrap().ends_with("/predictions.parquet"));

    let shared = "--data orders.csv --label late --objective binary:logistic --unlabelled skip";
    project
        .run(&format!("train {shared} --positive-class no --holdout 'day>=2024-03-22' --rounds 4 --model a.ubj"))
        .exits(0);
    project.run(&format!("train {shared} --init-model a.ubj --rounds 2 --model b.json")).exits(0);
    project.run("predict --model b.json --data orders.csv --keep order --contributions --out p.parquet").exits(0);
    let bytes = |path| std::fs::read(project.path(path)).unwrap();
    assert!(bytes("out/fit.ubj") == bytes("a.ubj") && bytes("out/scores.parquet") == bytes("p.parquet"));

    project.run("report --out report.html").exits(0);
    let page = project.read("report.html");
    assert!(page.contains("<h3>SHAP values</h3>") && page.contains("The mean over the folds"));

    project.set("jobs/fit/params", "{}");
    project.set("jobs/fit/rounds", "4");
    project.assert_settled();
}

#[test]
fn a_live_plan_reads_only_the_start_of_a_remote_table() {
    let Some(bed) = Bed::inert() else { return };
    let score = "[jobs.score]\nkind = 'predict'\nmodel = '{{jobs.fit.model}}'\ndata = 's3://lake/new.csv'\n";
    let project = bed.host(project(&[FIT, score].concat()));
    project.write("orders.csv", orders(400_000));
    project.run("train --data train.csv --label y --feature size --rounds 1 --model m.json").exits(0);
    project
        .run(
            "predict --model m.json --data orders.csv --keep order --keep day --keep route --keep late --out o.parquet",
        )
        .exits(0);
    bed.aws("s3 mb s3://lake");
    for (file, key) in [("orders.csv", "csv/part-0"), ("o.parquet", "parquet/part-0"), ("new.csv", "new.csv")] {
        bed.aws(&format!("s3 cp {} s3://lake/{key}", project.path(file).display()));
    }
    project.set("jobs/fit/unlabelled", "");
    for (data, place, lacking) in [("csv", "line 11", "size"), ("parq*/part-0", "row 10", "prediction")] {
        project.set("jobs/fit/data", &format!("'s3://lake/{data}'"));
        project.run("validate").exits(0);
        bed.take_requests();
        let ran = project.run("plan").exits(1).says(&format!("/part-0, {place}, column `late`: the label is missing"));
        ran.says(&format!("no column `{lacking}`"));
        let is_read = |request: &&serde_json::Value| request["operation"] == "GetObject";
        // Each is of half a MiB, and the CSV file has 11 MiB.
        assert!((2..9).contains(&bed.take_requests().iter().filter(is_read).count()), "{data}");
    }

    bed.aws(&format!("s3 cp {} s3://lake/parquet/_delta_log/0.json", project.path("new.csv").display()));
    project.run("plan").exits(1).says("parquet is a Delta table");
    project.set("artifacts/lake", "{ source = 's3://lake/csv' }");
    project.set("jobs/fit/data", "'{{artifacts.lake}}/prat-0'");
    project.run("plan").exits(1).says("there is nothing at s3://lake/csv/prat-0");
    bed.aws(&format!("s3 cp {} s3://lake/days/day=1/part-0", project.path("orders.csv").display()));
    project.set("artifacts/days", "{ source = 's3://lake/days' }");
    for data in ["{{artifacts.days}}/day=*/", "s3://lake/days/day=*/"] {
        project.set("jobs/fit/data", &format!("'{data}'"));
        project.run("plan").exits(1).says("day=1/part-0, line 11");
    }
    project.set("jobs/fit/data", "'{{artifacts.lake}}'");
    bed.fault(json!({ "operation": "GetObject", "deny": true, "count": 1000 }));
    assert!(project.plan()["unchecked"].to_string().contains("the tables that `fit` reads were not looked into"));
}
