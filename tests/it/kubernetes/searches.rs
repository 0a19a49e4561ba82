//! A search's trials, as real pods.

use super::Namespace;
use crate::searches::{add_search, assert_best_was_used};

#[test]
fn twelve_trials_are_chosen_from_gated_published_and_used() {
    let Some(namespace) = Namespace::new() else { return };
    let (project, published) = (namespace.trainers_project(), format!("s3://store/prod/{}.json", namespace.name));
    add_search(&project, &published);
    project.set("jobs/fit/search/parallel", "3");
    for job in ["fit", "score"] {
        project.set(&format!("jobs/{job}/worker"), "{ memory = '256m' }");
    }
    project.apply().says("12 trials, 3 at a time");
    assert_best_was_used(&project, &published, |uri| namespace.bed.object(uri));
    assert_eq!(namespace.own_kinds(), [""; 0]);
}
