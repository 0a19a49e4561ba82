//! Tries what local jobs run: the trainer on a GPU, and Spark. Each is a process of its own, since a driver can hang.

use std::fs;
use std::path::Path;
use std::process::{Output, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::process::Command;

use super::Finding;
use crate::platform::local;

/// A driver compiles the kernels when it first sees them.
const TIMEOUT: Duration = Duration::from_secs(60);

pub async fn gpu(is_needed: bool) -> Finding {
    let finding = try_gpu(is_needed).await;
    let finding = finding.unwrap_or_else(|error| Finding::failed(error).fix("check that `nvidia-smi` works here"));
    if is_needed { finding } else { finding.optional() }
}

/// Trains a small model on each device. The two must be the same.
async fn try_gpu(is_needed: bool) -> Result<Finding> {
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let folder = folder.path();
    let rows: String = (0..500).map(|row| format!("{row},{},{}\n", row % 11, row % 7 + row % 11)).collect();
    fs::write(folder.join("rows.csv"), format!("a,b,y\n{rows}"))?;

    let on_gpu = train(folder, "cuda").await?;
    let log = String::from_utf8_lossy(&on_gpu.stderr);
    if !on_gpu.status.success() {
        let error = log.rsplit_once("error: ").map_or_else(|| on_gpu.status.to_string(), |(_, error)| error.to_owned());
        let (problem, fix) = error.split_once("\n  help: ").unwrap_or((&error, "use the device `cpu`"));
        // Left to choose, the trainer says so if it passes over a GPU that may be there.
        let is_absent = !is_needed && {
            let chosen = train(folder, "auto").await?;
            chosen.status.success() && !String::from_utf8_lossy(&chosen.stderr).contains("not using a GPU")
        };
        return Ok(match is_absent {
            true => Finding::skipped(format!("{}, so this machine trains on its CPU", problem.trim())),
            false => Finding::failed(problem.trim()).fix(fix.trim()),
        });
    }
    train(folder, "cpu").await?;
    let name = log.split_once("GPU (").and_then(|(_, rest)| rest.split_once("): ")).unwrap_or(("the GPU", "")).0;
    Ok(match fs::read(folder.join("cuda.json"))? == fs::read(folder.join("cpu.json"))? {
        true => Finding::ok(format!("{name}: it trained the same small model as the CPU")),
        false => Finding::failed(format!("{name}: it trained another model than the CPU"))
            .fix("use the device `cpu`, and report this as a bug in gpuplan"),
    })
}

async fn train(folder: &Path, device: &str) -> Result<Output> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["train", "--data=rows.csv", "--label=y", "--rounds=3"]).current_dir(folder).env("NO_COLOR", "1");
    finish(command.args([format!("--device={device}"), format!("--model={device}.json")])).await
}

pub async fn spark() -> Finding {
    let program = local::spark_submit();
    match finish(Command::new(&program).arg("--version")).await {
        Ok(output) if output.status.success() => Finding::ok(format!("{} runs", program.display())),
        Ok(output) => Finding::failed(format!(
            "{} failed: {}",
            program.display(),
            String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or_default()
        ))
        .fix("install a Java that this Spark supports, and set JAVA_HOME"),
        Err(error) => Finding::failed(error).fix("put spark-submit on PATH, or set SPARK_HOME"),
    }
}

async fn finish(command: &mut Command) -> Result<Output> {
    let program = command.as_std().get_program().display().to_string();
    let output = tokio::time::timeout(TIMEOUT, command.stdin(Stdio::null()).kill_on_drop(true).output()).await;
    let output = output.ok().with_context(|| format!("{program} did not finish in {} seconds", TIMEOUT.as_secs()))?;
    output.with_context(|| format!("cannot start {program}"))
}
