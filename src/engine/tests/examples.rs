//! What each example blueprint sends and saves. A digest that moves here makes the plans that users have saved stale.

use std::fs;
use std::path::Path;

use snapbox::data::DataFormat;
use snapbox::{Data, assert_data_eq};

use super::Offline;
use crate::clients::aws::preview;
use crate::engine::plan::{Purpose, plan};
use crate::engine::render::Rendering;
use crate::engine::report::Mode;
use crate::engine::saved_plan::PlanFile;
use crate::model::record::Record;
use crate::model::saved_plan::{Facts, Kind};
use fixtures::{Folder, files_in, jar_of};

#[tokio::test]
async fn every_example_renders_and_saves_as_its_snapshots_do() {
    let (repository, folder) = (Path::new(env!("CARGO_MANIFEST_DIR")), Folder::like("data"));
    let root = folder.path("").canonicalize().unwrap();
    let jar = jar_of(&[("ai/rapids/spark/examples/mortgage/GPUMain.class", b"\xca\xfe\xba\xbe\0\0\0\x34\0\x01")]);
    folder.write("jars/sample_xgboost_apps-0.1.5-jar-with-dependencies.jar", &jar);
    folder.write("jars/sample_xgboost_apps.jar", &jar);
    folder.write("data/mortgage/csv/train.csv", "rows");
    folder.write("pipeline_etl.py", "pass");

    let mut examples = files_in(&repository.join("blueprints"));
    examples.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
    assert_eq!(files_in(&repository.join("tests/snapshots")).len(), 2 * examples.len());
    for example in examples {
        let name = example.file_stem().unwrap().to_str().unwrap();
        folder.write("gpuplan.toml", fs::read_to_string(&example).unwrap().replace("../data/", ""));
        let mut input = folder.input();
        input.environment = (name == "pipeline").then(|| "prod".to_owned());
        let checked = input.read(Mode::Offline, &[]).unwrap();
        let planned = plan(&checked, None, &[], Purpose::Review).await;
        assert_eq!(planned.report.error_count(), 0, "{name}");

        let file = PlanFile { path: &root.join("plan.json"), input: &input, kind: Kind::ApplyPlan, rerun: &[] };
        let saved = file.plan(&checked, Facts::new(), preview, &planned).await.unwrap().encode();
        let rendering = Rendering::of(&planned.plan, Some(&checked.desired.secrets), preview).await.unwrap();
        for (ending, text) in [("saved.json", str::from_utf8(&saved).unwrap()), ("render.txt", &rendering.to_string())]
        {
            let text = text.replace(root.to_str().unwrap(), ".");
            let text = text.replace(crate::simulation::trainer().to_str().unwrap(), "simulated-trainer");
            let snapshot = repository.join(format!("tests/snapshots/{name}.{ending}"));
            assert_data_eq!(text, Data::read_from(&snapshot, Some(DataFormat::Text)).raw());
        }
    }
}
