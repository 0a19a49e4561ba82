//! EMR nests classifications in a tree, which gpuplan spells as paths: `spark-env/export`.

use std::collections::BTreeMap;

use aws_sdk_emr::types::Configuration;

use crate::platform::emr::interface::Configurations;

pub fn write(all: &Configurations) -> Vec<Configuration> {
    let mut nested: BTreeMap<&str, Configurations> = BTreeMap::new();
    for (path, properties) in all {
        match path.split_once('/') {
            Some((outer, inner)) => drop(nested.entry(outer).or_default().insert(inner.to_owned(), properties.clone())),
            None => drop(nested.entry(path).or_default()),
        }
    }
    let configuration = |(classification, inner): (&str, Configurations)| {
        Configuration::builder()
            .classification(classification)
            .set_properties(Some(
                all.get(classification)
                    .into_iter()
                    .flatten()
                    .map(|(name, value)| (name.clone(), value.clone()))
                    .collect(),
            ))
            .set_configurations((!inner.is_empty()).then(|| write(&inner)))
            .build()
    };
    nested.into_iter().map(configuration).collect()
}

pub fn read(reported: Option<Vec<Configuration>>) -> Configurations {
    let mut all = Configurations::new();
    for Configuration { classification, properties, configurations, .. } in reported.into_iter().flatten() {
        let outer = classification.unwrap_or_default();
        all.extend(
            read(configurations).into_iter().map(|(inner, properties)| (format!("{outer}/{inner}"), properties)),
        );
        all.entry(outer).or_default().extend(properties.into_iter().flatten());
    }
    all.retain(|_, properties| !properties.is_empty());
    all
}
