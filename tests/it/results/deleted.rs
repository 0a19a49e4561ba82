//! Results that are deleted before any apply has seen them. Each platform's tests call it.

use serde_json::json;

use super::runs;
use crate::support::{Bed, Project};

/// `project` has a job `app` that runs `bed.Sample`.
pub fn of_spark_jobs(bed: &Bed, project: &Project) {
    project.write("rows.csv", "a,b\n1,2\n");
    bed.aws("s3 mb s3://lake");
    bed.aws(&format!("s3 cp {} s3://lake/rows.csv", project.path("rows.csv").display()));
    bed.aws(&format!("s3 cp {} s3://lake/table-of-another", project.path("rows.csv").display()));
    let app = project.read("gpuplan.toml").parse::<toml::Table>().unwrap()["jobs"]["app"].to_string();
    let jobs = [
        ("app", "-copy=s3://lake/rows.csv,{{jobs.app.output}}"),
        ("table", "-copy=s3://lake/rows.csv,s3://lake/table"),
        ("quiet", "-print={{jobs.quiet.output}} s3://lake/unused"),
    ];
    for (name, argument) in jobs {
        project.set(&format!("jobs/{name}"), &app);
        project.set(&format!("jobs/{name}/args"), &json!([argument]).to_string());
    }
    detach(project, &["app", "table", "quiet"]);

    bed.aws("s3 rm --recursive s3://lake/table/");
    assert_eq!(runs(project), ["table: s3://lake/table changed after attempt 1"]);
    let output = project.output("app")["output"].as_str().unwrap().to_owned();
    bed.aws(&format!("s3 rm --recursive {output}/ --exclude _SUCCESS"));
    assert_eq!(runs(project)[0], "app: the result of attempt 1 was deleted");
}

/// `project` has a command job `app`, and an image with Python.
pub fn of_command_jobs(bed: &Bed, project: &Project) {
    let script = "import os\nfor name in 'ab': open(os.environ['GPUPLAN_OUTPUT'] + '/' + name, 'w').write(name)";
    project.set("jobs/app/command", &json!(["python", "-c", script]).to_string());
    project.set("jobs/quiet", "{ kind = 'command', command = ['python', '-V'] }");
    detach(project, &["app", "quiet"]);

    bed.aws(&format!("s3 rm {}/b", project.output("app")["output"].as_str().unwrap()));
    assert_eq!(runs(project), ["app: the result of attempt 1 was deleted"]);
    project.apply();
    assert_eq!(project.output("app")["run"].as_str().unwrap()[..2], *"2-");
}

fn detach(project: &Project, jobs: &[&str]) {
    project.run("apply --yes --detach").exits(0);
    jobs.iter().for_each(|job| project.await_status(job, "succeeded"));
    assert_eq!(runs(project), [""; 0]);
}
