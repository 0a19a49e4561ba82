//! `plan --against`. None of these has credentials.

use super::{CLUSTER, LOCAL, commit, git};
use crate::support::{Project, Ran};

#[track_caller]
fn against(project: &Project, source: &str) -> Ran {
    project.run(&format!("plan --against {source} --format json")).exits(0)
}

#[test]
fn an_edit_reruns_its_job_and_the_dependents_without_any_data() {
    let project = Project::new(LOCAL);
    commit(&project, "gpuplan.toml");
    project.run("plan --against HEAD --detailed-exitcode").exits(0).says("Nothing to do");
    std::fs::remove_file(project.path("train.csv")).unwrap();
    project.run("plan --against HEAD --detailed-exitcode").exits(0);

    project.set("jobs/score/timeout", "'1h'");
    project.run("plan --against HEAD").says("update jobs.score: timeout changed, which does not run it again");
    project.set("vars/rounds", "5");
    assert_eq!(against(&project, "HEAD").changes(), ["run jobs.fit", "run jobs.score"]);
    project.run("plan --against HEAD --detailed-exitcode").exits(2).says("rounds: 2 -> 5").says("timeout = \"1h\"");
    project.set("jobs/score", "");
    assert_eq!(against(&project, "HEAD").changes(), ["run jobs.fit", "delete jobs.score"]);
}

#[test]
fn tracked_inputs_and_variable_files_are_those_of_the_revision() {
    let project = Project::new("");
    project.write("ml/job.toml", LOCAL.replace("source = \"train.csv\"", "source = '../rows'\ninclude = ['*.csv']"));
    project.write("ml/vars.toml", "rounds = 3");
    for file in ["rows/a.csv", "rows/b.csv", "rows/notes.txt"] {
        project.write(file, project.read("train.csv"));
    }
    commit(&project, "ml rows");
    let plan = || against(&project, "HEAD ml/job.toml --var-file ml/vars.toml");
    project.write("rows/notes.txt", "not included");
    assert_eq!(plan().changes(), [""; 0]);
    project.write("ml/vars.toml", "rounds = 4");
    plan().says("rounds changed");
    project.write("ml/vars.toml", "rounds = 3");
    git(&project, "rm --quiet rows/b.csv");
    assert_eq!(
        plan().says("../rows/b.csv changed").changes(),
        ["run jobs.fit", "run jobs.score", "update artifacts.rows"]
    );
}

#[test]
fn two_files_are_compared_by_the_content_beside_them() {
    let project = Project::new(LOCAL);
    project.write("old/gpuplan.toml", LOCAL);
    assert_eq!(against(&project, "old/gpuplan.toml").changes(), [""; 0]);
    project.write("old/train.csv", project.read("train.csv"));
    assert_eq!(against(&project, "old/gpuplan.toml").changes(), [""; 0]);
    project.write("old/train.csv", "size,colour,y\n1,red,0\n");
    against(&project, "old/gpuplan.toml").says("its content changed");
}

#[test]
fn a_standing_cluster_is_updated_or_replaced_as_a_live_plan_would() {
    let project = Project::new(CLUSTER);
    project.write("setup.sh", "#!/bin/bash\ntrue\n");
    project.set("emr/bootstrap", "[{ script = 'setup.sh' }]");
    commit(&project, "gpuplan.toml setup.sh");
    assert_eq!(against(&project, "HEAD").changes(), [""; 0]);
    project.set("emr/core/count", "4");
    assert_eq!(against(&project, "HEAD").says("core.count changed in place").changes(), ["update emr.cluster"]);
    project.run("plan --against HEAD").says("Change in cost:\n    Each hour: $").says(" (+$1.");
    project.run("plan --against HEAD --format markdown").says("| Each hour | $").says(" | +$1.");
    project.write("setup.sh", "#!/bin/bash\nfalse\n");
    assert_eq!(
        against(&project, "HEAD").says("bootstrap.0 changed").changes(),
        ["replace emr.cluster", "run jobs.app"]
    );
    project.set("emr/security_groups", "");
    assert_eq!(
        against(&project, "HEAD").changes(),
        ["delete emr.security_groups", "replace emr.cluster", "run jobs.app"]
    );
}

#[test]
fn a_new_renamed_or_mended_stack_is_all_new_and_an_unknown_revision_is_an_error() {
    let project = Project::new(LOCAL);
    project.run("plan --against main").exits(1).says("not in a Git repository");
    commit(&project, "train.csv");
    project.run("plan --against origin/main").exits(1).says("fetch the commit first");
    project.run("plan --against=--output=x").exits(1).says("neither a file nor a commit");
    let plan = against(&project, "HEAD");
    assert_eq!((plan.changes().len(), &plan.json()["against"]["is_new"]), (2, &true.into()));

    commit(&project, "gpuplan.toml");
    project.set("name", "'other'");
    against(&project, "HEAD").says("`review` stays as it is").says("it has not run yet");
    project.write("old.toml", LOCAL.replace("label", "lable"));
    against(&project, "old.toml").says("has a mistake, so everything is shown as new");
}

#[test]
fn a_file_cannot_pass_for_the_revision() {
    let project = Project::new(LOCAL);
    commit(&project, "gpuplan.toml");
    git(&project, "update-ref refs/remotes/origin/main HEAD");
    project.set("vars/rounds", "5");
    project.write("origin/main", project.read("gpuplan.toml"));
    project.run("plan --against origin/main").exits(1).says("both a file and a commit: write ./origin/main");
    assert_eq!(against(&project, "./origin/main").changes(), [""; 0]);
}

#[test]
fn an_edit_behind_a_link_counts() {
    let project = Project::new(LOCAL);
    let link = |name: &str, target: &str| {
        let _ = std::fs::remove_file(project.path(name));
        std::os::unix::fs::symlink(target, project.path(name)).unwrap();
    };
    for file in ["v1/a.csv", "v1/notes.txt", "v2/a.csv", "rows/own.csv"] {
        project.write(file, project.read("train.csv"));
    }
    link("latest", "v1");
    link("rows/more", "../latest");
    link("rows/one.csv", "../v1/a.csv");
    for source in ["'rows/one.csv'", "'latest/a.csv'", "'latest', include = ['*.csv']", "'rows', include = ['*/*.csv']"]
    {
        project.set("artifacts/rows", &format!("{{ source = {source} }}"));
        commit(&project, ".");
        project.write("v1/notes.txt", source);
        assert_eq!(against(&project, "HEAD").changes(), [""; 0], "{source}");
        project.write("v1/a.csv", project.read("v1/a.csv") + "1,red,0\n");
        against(&project, "HEAD").says("v1/a.csv changed");
    }
    commit(&project, ".");
    link("latest", "v2");
    against(&project, "HEAD").says("latest changed");

    project.write("gpuplan.toml", CLUSTER);
    project.write("v2/setup.sh", "#!/bin/bash\ntrue\n");
    project.set("emr/bootstrap", "[{ script = 'latest/setup.sh' }]");
    commit(&project, ".");
    assert_eq!(against(&project, "HEAD").changes(), [""; 0]);
    project.write("v2/setup.sh", "#!/bin/bash\nfalse\n");
    assert_eq!(against(&project, "HEAD").changes(), ["replace emr.cluster", "run jobs.app"]);
}
