//! From Hadoop's settings for an S3-compatible server to `[s3]`, so that gpuplan looks for the job's files there too.

use super::Platform;
use super::arguments::Settings;
use crate::import::context::Context;
use crate::import::draft::Draft;

const ENDPOINT: &str = "spark.hadoop.fs.s3a.endpoint";
const PATH_STYLE: &str = "spark.hadoop.fs.s3a.path.style.access";
const USES_TLS: &str = "spark.hadoop.fs.s3a.connection.ssl.enabled";

pub fn read(settings: &mut Settings, platform: Platform, target: &mut Draft, context: &mut Context) {
    let Some(written) = settings.get(ENDPOINT).cloned() else { return };
    let known = context.variables.expand(&written);
    if known.contains(".amazonaws.com") {
        return;
    } else if platform == Platform::Yarn {
        return context.note(format!("the job reads from {written}, but on EMR gpuplan takes s3:// to mean Amazon S3"));
    }
    let flag =
        |name: &str| settings.get(name).and_then(|flag| context.variables.expand(flag).to_lowercase().parse().ok());
    let scheme = match flag(USES_TLS) {
        _ if known.contains("://") || context.variables.resolve(&written).is_none() => "",
        Some(false) => "http://",
        _ => "https://",
    };
    target.set(&["s3"], "endpoint", format!("{scheme}{written}"));
    target.set(&["s3"], "path_style", flag(PATH_STYLE).filter(|is_on: &bool| !is_on));
    if platform == Platform::Kubernetes {
        // gpuplan gives these to the pods itself.
        [ENDPOINT, PATH_STYLE, USES_TLS].iter().for_each(|name| drop(settings.take(name)));
        context.note(format!(
            "the store is on {written} too; if only pods reach it by that name, make that `s3.job_endpoint`"
        ));
    }
}
