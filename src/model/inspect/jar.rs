//! What a Spark application's jar would run, and what it was built for.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};

use super::archive::{Archive, Entry};
use super::class::Class;
use super::manifest::Manifest;

const MANIFEST: &str = "META-INF/MANIFEST.MF";
const SCALA_LIBRARY: &str = "library.properties";
const XGBOOST4J_SPARK: &[u8] = b"ml/dmlc/xgboost4j/scala/spark/";
const XGBOOST_VERSION: &str = "xgboost4j-version.properties";
const MAX_SUGGESTIONS: usize = 3;

#[derive(Clone, Debug)]
pub struct Jar {
    pub main_class: MainClass,
    pub scala: Option<Scala>,
    pub has_xgboost4j_spark: bool,
    pub xgboost_version: Option<String>,
}

/// The class that was asked for or, failing that, the manifest's `Main-Class`.
#[derive(Clone, Debug)]
pub enum MainClass {
    Unnamed,
    Missing {
        name: String,
        closest: Vec<String>,
    },
    /// `java` is the oldest release that loads it.
    Found {
        name: String,
        java: u32,
    },
}

#[derive(Clone, Debug)]
pub struct Scala {
    /// A binary version, such as `2.12`.
    pub version: String,
    pub evidence: Evidence,
}

impl Scala {
    pub fn by_name(file_name: &str) -> Option<Self> {
        Some(Self { version: version_in_name(file_name)?.to_owned(), evidence: Evidence::FileName })
    }
}

/// From the most telling to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    MainClass,
    Manifest,
    BundledLibrary,
    FileName,
    Dependencies,
}

/// spark-submit takes any application for a jar, unless its name says Python or R.
pub fn is_jar(name: &str) -> bool {
    ![".py", ".R", ".r"].iter().any(|extension| name.ends_with(extension))
}

impl Jar {
    pub fn read(path: &Path, main_class: Option<&str>) -> Result<Self> {
        let archive = Archive::open(path)?;
        // Build tools put the manifest first, so the directory is read through only once.
        let manifest = archive.find(|name, _| name.eq_ignore_ascii_case(MANIFEST.as_bytes()))?;
        let manifest = Manifest::parse(&read(&archive, manifest, MANIFEST)?.unwrap_or_default());
        let main_class = main_class.or(manifest.get("Main-Class"));
        let directory = Directory::scan(&archive, main_class.unwrap_or_default())?;
        let (main_class, compiler) = match main_class {
            Some(name) => read_main_class(&archive, &directory, name)?,
            None => (MainClass::Unnamed, None),
        };
        let library = read(&archive, directory.scala_library, SCALA_LIBRARY)?.unwrap_or_default();
        let library = String::from_utf8_lossy(&library);
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        let clues = [
            (Evidence::MainClass, compiler),
            (Evidence::Manifest, manifest.get("Scala-Version").and_then(binary_version)),
            (
                Evidence::BundledLibrary,
                library.lines().find_map(|line| binary_version(line.strip_prefix("version.number=")?)),
            ),
            (Evidence::FileName, version_in_name(&file_name)),
            (
                Evidence::Dependencies,
                directory.dependency_scalas.first().copied().filter(|_| directory.dependency_scalas.len() == 1),
            ),
        ];
        let scala =
            clues.into_iter().find_map(|(evidence, version)| Some(Scala { version: version?.into(), evidence }));
        let xgboost = read(&archive, directory.xgboost_version, XGBOOST_VERSION)?.unwrap_or_default();
        let xgboost = String::from_utf8_lossy(&xgboost);
        let xgboost_version = xgboost.lines().find_map(|line| Some(line.strip_prefix("version=")?.trim().to_owned()));
        Ok(Self { main_class, scala, has_xgboost4j_spark: directory.has_xgboost4j_spark, xgboost_version })
    }
}

/// What the entries' names alone say.
#[derive(Default)]
struct Directory {
    main_class: Option<Entry>,
    /// The class behind a Scala `object`.
    main_module: Option<Entry>,
    scala_library: Option<Entry>,
    xgboost_version: Option<Entry>,
    /// The Scala versions in the names of the Maven artifacts that went into the jar.
    dependency_scalas: BTreeSet<&'static str>,
    has_xgboost4j_spark: bool,
}

impl Directory {
    fn scan(archive: &Archive, main_class: &str) -> Result<Self> {
        let [class, module] = ["", "$"].map(|suffix| format!("{}{suffix}.class", main_class.replace('.', "/")));
        let mut found = Self::default();
        archive.for_each(|name, entry| {
            found.has_xgboost4j_spark |= name.starts_with(XGBOOST4J_SPARK);
            if name == class.as_bytes() {
                found.main_class = Some(entry);
            } else if name == module.as_bytes() {
                found.main_module = Some(entry);
            } else if name == SCALA_LIBRARY.as_bytes() {
                found.scala_library = Some(entry);
            } else if name == XGBOOST_VERSION.as_bytes() {
                found.xgboost_version = Some(entry);
            } else if name.starts_with(b"META-INF/maven/") {
                found.dependency_scalas.extend(version_in_name(&String::from_utf8_lossy(name)));
            }
        })?;
        Ok(found)
    }
}

fn read(archive: &Archive, entry: Option<Entry>, name: &str) -> Result<Option<Vec<u8>>> {
    entry.map(|entry| archive.read(entry)).transpose().with_context(|| format!("{name} is damaged"))
}

/// Also gives the Scala that compiled the class.
fn read_main_class(archive: &Archive, directory: &Directory, name: &str) -> Result<(MainClass, Option<&'static str>)> {
    // Spark takes only dots between a name's parts.
    let Some(class) = read(archive, directory.main_class.filter(|_| !name.contains('/')), name)? else {
        return Ok((MainClass::Missing { name: name.to_owned(), closest: closest_classes(archive, name)? }, None));
    };
    let module = read(archive, directory.main_module, name)?;
    let class = Class::parse(&class).with_context(|| format!("{name} is not a compiled class"))?;
    let scala = class.scala(module.as_deref().and_then(Class::parse).as_ref());
    Ok((MainClass::Found { name: name.to_owned(), java: class.java }, scala))
}

/// The classes with the same last name in any package, or with nearly the same in the same package.
fn closest_classes(archive: &Archive, wanted: &str) -> Result<Vec<String>> {
    let wanted = wanted.trim().trim_end_matches(".class").replace('.', "/");
    let (package, last_name) = wanted.split_at(wanted.rfind('/').map_or(0, |slash| slash + 1));
    let mut scored = Vec::new();
    archive.for_each(|name, _| {
        let Some(class) = name.strip_suffix(b".class").filter(|class| !class.ends_with(b"$")) else { return };
        let (front, back) = class.split_at(class.len().saturating_sub(last_name.len()));
        let is_namesake =
            back.eq_ignore_ascii_case(last_name.as_bytes()) && matches!(front.last(), None | Some(b'/' | b'$'));
        let is_neighbour = class.starts_with(package.as_bytes()) && class.len().abs_diff(wanted.len()) <= 3;
        if is_namesake || is_neighbour {
            let class = String::from_utf8_lossy(class);
            let edits = strsim::osa_distance(&wanted, &class);
            scored.extend((is_namesake || edits <= 3).then(|| (edits, class.replace('/', "."))));
        }
    })?;
    scored.sort();
    Ok(scored.into_iter().map(|(_, class)| class).take(MAX_SUGGESTIONS).collect())
}

/// The `2.12` of `2.12.18`.
fn binary_version(text: &str) -> Option<&'static str> {
    let starts_text = |version: &&str| {
        text.strip_prefix(version).is_some_and(|rest| !rest.starts_with(|next: char| next.is_ascii_digit()))
    };
    ["2.10", "2.11", "2.12", "2.13"].into_iter().find(starts_text)
}

/// The `2.12` of `app_2.12-1.0.jar`, but not of `app_2.12.1.jar`, which is the application's own version.
fn version_in_name(name: &str) -> Option<&'static str> {
    name.split('_').skip(1).find_map(|part| {
        binary_version(part).filter(|version| {
            let rest = &part[version.len()..];
            rest == ".jar" || rest.starts_with(['-', '/'])
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_jar(name: &str, entries: &[(&str, &str)]) -> Jar {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(name), fixtures::jar_of(entries)).unwrap();
        Jar::read(&folder.path().join(name), None).unwrap()
    }

    #[test]
    fn the_most_telling_evidence_of_scala_wins() {
        let scala = |name, entries: &[_]| read_jar(name, entries).scala.map(|scala| (scala.version, scala.evidence));
        let manifest = (MANIFEST, "Scala-Version: 2.13.8\n");
        let library = (SCALA_LIBRARY, "#Tue\nversion.number=2.11.12\n");
        let [old, new] = ["META-INF/maven/a/b_2.10/pom.xml", "META-INF/maven/a/c_2.13/pom.xml"].map(|name| (name, ""));
        assert_eq!(scala("a_2.12.jar", &[old, library, manifest]), Some(("2.13".into(), Evidence::Manifest)));
        assert_eq!(scala("a_2.12.jar", &[old, library]), Some(("2.11".into(), Evidence::BundledLibrary)));
        assert_eq!(scala("my_app_2.12-1.0.jar", &[old]), Some(("2.12".into(), Evidence::FileName)));
        assert_eq!(scala("a_2.12.1.jar", &[old]), Some(("2.10".into(), Evidence::Dependencies)));
        assert_eq!(scala("a-2.12.jar", &[old, new]), None);
    }

    #[test]
    fn xgboost4j_spark_is_told_from_xgboost4j() {
        let holds = |class| read_jar("a.jar", &[(class, "")]).has_xgboost4j_spark;
        assert!(holds("ml/dmlc/xgboost4j/scala/spark/XGBoostClassifier.class"));
        assert!(!holds("ml/dmlc/xgboost4j/scala/Booster.class"));
    }

    /// The integration tests refuse to skip this tier in CI.
    #[test]
    fn sparks_own_classes_say_what_compiled_them() {
        let Ok(home) = std::env::var("GPUPLAN_BED_SPARK_HOME") else { return };
        let jars = std::fs::read_dir(format!("{home}/jars")).unwrap().map(|found| found.unwrap().path());
        let core = jars.into_iter().find(|jar| jar.to_string_lossy().contains("spark-core_")).unwrap();
        for class in ["org.apache.spark.deploy.SparkSubmit", "org.apache.spark.deploy.PythonRunner"] {
            let Jar { main_class, scala, .. } = Jar::read(&core, Some(class)).unwrap();
            assert!(matches!(main_class, MainClass::Found { java: 8, .. }), "{main_class:?}");
            assert_eq!(scala.map(|scala| (scala.version, scala.evidence)), Some(("2.12".into(), Evidence::MainClass)));
        }
    }
}
