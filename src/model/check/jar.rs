//! Whether a Spark job's jars can run on its runtime.

use crate::model::capabilities::Runtime;
use crate::model::diagnostic::{Code, Diagnostic, KeyPath};
use crate::model::inspect::{Evidence, Jar, MainClass, Scala};
use crate::model::sizing::Version;
use regex_lite::Regex;
use std::sync::LazyLock;

/// What the job says of its main class.
#[derive(Clone, Copy, Debug)]
pub struct EntryPoint<'a> {
    pub main_class: Option<&'a str>,
    /// Other jars or packages are on the class path, and may supply it.
    pub has_other_jars: bool,
}

pub fn bad_jar(name: &str, error: &anyhow::Error, job: &KeyPath) -> Diagnostic {
    let help = "name a whole jar, or a Python file that ends in .py";
    Diagnostic::error(Code::BadJar, format!("cannot read {name} as a jar: {error:#}"), help)
        .at(job.child("application"))
}

pub fn jar(jar: &Jar, entry: EntryPoint<'_>, runtime: &Runtime, job: &KeyPath) -> Vec<Diagnostic> {
    let application = job.child("application");
    let start = match &jar.main_class {
        MainClass::Unnamed => {
            let message = "the jar's manifest names no Main-Class";
            Some(Diagnostic::error(Code::MainClass, message, "add main_class = \"…\"").at(application.clone()))
        }
        MainClass::Missing { name, closest } => {
            let key = entry.main_class.map_or(application.clone(), |_| job.child("main_class"));
            Some(missing_class(name, closest, entry).at(key))
        }
        MainClass::Found { name, java } => too_new(name, *java, runtime).map(|found| found.at(application.clone())),
    };
    let scala = jar.scala.as_ref().and_then(|scala| other_scala("the jar", scala, runtime));
    start.into_iter().chain(scala.map(|found| found.at(application))).collect()
}

/// A jar or a Maven package that a job loads beside its application.
pub struct Library {
    /// A package has the name of its jar.
    pub file_name: String,
    pub is_sparks_own: bool,
    /// If it is a local file.
    pub jar: Option<Jar>,
    pub key: KeyPath,
}

impl Library {
    /// What follows the artifact's name, as in `spark-avro_2.12-3.5.1.jar`.
    pub fn version(&self) -> Option<Version> {
        self.file_name.strip_suffix(".jar")?.rsplit('-').find_map(|part| part.parse().ok())
    }

    /// Some libraries have an artifact for each Spark, as in `iceberg-spark-runtime-3.5_2.12`.
    fn spark(&self) -> Option<Version> {
        static IN_NAME: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"spark[a-z-]*(\d\.\d)(_2\.1\d|-bundle)").expect("the pattern is valid"));
        if self.is_sparks_own { self.version() } else { IN_NAME.captures(&self.file_name)?[1].parse().ok() }
    }

    pub fn check(&self, runtime: &Runtime) -> Option<Diagnostic> {
        let scala = self.jar.as_ref().and_then(|jar| jar.scala.clone()).or(Scala::by_name(&self.file_name));
        let problem = scala.and_then(|scala| other_scala(&self.file_name, &scala, runtime)).or_else(|| {
            let (Version(major, minor, _), wanted) = self.spark().zip(runtime.spark)?;
            let message =
                format!("{} is for Spark {major}.{minor}, and {} has Spark {wanted}", self.file_name, runtime.label);
            let problem = Diagnostic::error(
                Code::JarSpark,
                message,
                format!("use its build for Spark {}.{}", wanted.0, wanted.1),
            );
            ((major, minor) != (wanted.0, wanted.1)).then(|| problem.softened(major == wanted.0))
        });
        Some(problem?.at(self.key.clone()))
    }
}

fn missing_class(name: &str, closest: &[String], entry: EntryPoint<'_>) -> Diagnostic {
    let origin = if entry.main_class.is_some() { "" } else { ", which its manifest names" };
    let message = format!("the jar has no class `{name}`{origin}");
    let help = match closest {
        [] => "set `main_class` to one of its classes, with the package; `jar tf` lists them".to_owned(),
        _ => format!("did you mean `{}`?", closest.join("` or `")),
    };
    if entry.has_other_jars || name.starts_with("org.apache.spark.") {
        Diagnostic::warning(Code::MainClass, format!("{message}, so another jar must supply it"), help)
    } else {
        Diagnostic::error(Code::MainClass, message, help)
    }
}

fn too_new(class: &str, needed: u32, runtime: &Runtime) -> Option<Diagnostic> {
    let java = runtime.java.filter(|&java| java < needed)?;
    let message = format!("`{class}` needs Java {needed}, and {} runs Spark on Java {java}", runtime.label);
    let rebuild = format!("compile it with --release {java}");
    Some(match runtime.java_max.filter(|&newest| newest >= needed) {
        Some(newest) => Diagnostic::warning(
            Code::JarJava,
            message,
            format!("{rebuild}, or point Spark's JAVA_HOME at Java {newest}"),
        ),
        None => Diagnostic::error(Code::JarJava, message, format!("{rebuild}, or choose a newer runtime")),
    })
}

fn other_scala(subject: &str, Scala { version, evidence }: &Scala, runtime: &Runtime) -> Option<Diagnostic> {
    let wanted = runtime.scala.as_ref().filter(|wanted| *wanted != version)?;
    let witness = match evidence {
        Evidence::MainClass => "its main class",
        Evidence::Manifest => "its manifest",
        Evidence::BundledLibrary => "the Scala library in it",
        Evidence::FileName => "its name",
        Evidence::Dependencies => "the libraries in it",
    };
    let message =
        format!("going by {witness}, {subject} is for Scala {version}, and {} has Scala {wanted}", runtime.label);
    let help = format!("build it for Scala {wanted}, or choose a runtime with Scala {version}");
    // The application may never load such a library.
    let report = if *evidence == Evidence::Dependencies { Diagnostic::warning } else { Diagnostic::error };
    Some(report(Code::JarScala, message, help))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::diagnostic::Severity;
    use crate::model::diagnostic::Severity::{Error, Warning};

    fn spark_3() -> Runtime {
        Runtime {
            label: "emr-6.15.0".into(),
            spark: None,
            scala: Some("2.12".into()),
            java: Some(8),
            java_max: Some(17),
        }
    }

    fn findings(java: u32, version: &str, evidence: Evidence, runtime: Runtime) -> Vec<(Code, Severity)> {
        let facts = Jar {
            main_class: MainClass::Found { name: "Main".into(), java },
            scala: Some(Scala { version: version.into(), evidence }),
            has_xgboost4j_spark: false,
            xgboost_version: None,
        };
        let entry = EntryPoint { main_class: None, has_other_jars: false };
        jar(&facts, entry, &runtime, &KeyPath::job("etl")).iter().map(|found| (found.code, found.severity)).collect()
    }

    #[test]
    fn a_jar_is_refused_only_where_it_cannot_run() {
        assert_eq!(findings(8, "2.12", Evidence::MainClass, spark_3()), []);
        assert_eq!(findings(21, "2.13", Evidence::MainClass, Runtime::default()), []);
        assert_eq!(
            findings(21, "2.11", Evidence::FileName, spark_3()),
            [(Code::JarJava, Error), (Code::JarScala, Error)]
        );
        let doubts = [(Code::JarJava, Warning), (Code::JarScala, Warning)];
        assert_eq!(findings(17, "2.11", Evidence::Dependencies, spark_3()), doubts);
        let only_java_8 = Runtime { java_max: None, ..spark_3() };
        assert_eq!(findings(11, "2.12", Evidence::Manifest, only_java_8), [(Code::JarJava, Error)]);
    }
}
