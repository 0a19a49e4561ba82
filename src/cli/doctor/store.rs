//! Whether the store can be listed and written, and can hold a lock. The one file that this writes, it deletes.

use std::path::Path;

use anyhow::Result;
use bytes::Bytes;

use super::Finding;
use super::examine::with_timeout;
use crate::model::location::Location;
use crate::model::stack::Folder;
use crate::store::{Condition, Store};

const PERMISSIONS: &str = "the credentials must list, read, write and delete there; check them, and the bucket's name";

pub async fn check(world: &Store) -> Finding {
    let store = &world.stack.store;
    if store.is_on_disk() {
        return on_disk(&world.stack.root());
    }
    in_bucket(world).await.unwrap_or_else(|failure| failure)
}

fn on_disk(root: &Location) -> Finding {
    let nearest = Path::new(root.key()).ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("/"));
    match tempfile::tempfile_in(nearest) {
        Ok(_) => Finding::ok(format!("{root} can be written")),
        Err(error) => Finding::failed(format!("cannot write in {}: {}", nearest.display(), error.kind()))
            .fix("make it a folder that you may write in, or set `store` to another"),
    }
}

async fn in_bucket(Store { storage, stack, .. }: &Store) -> Result<Finding, Finding> {
    let store = &stack.store;
    if !call(storage.bucket_exists(store), "check `store`, [s3] and the network").await? {
        return Ok(Finding::ok(format!("the bucket of {store} does not exist; apply creates it")));
    }
    call(storage.list(&stack.folder(Folder::Places)), PERMISSIONS).await?;

    let probe = stack.root().join(format!(".gpuplan-doctor-{:016x}", fastrand::u64(..)));
    // Each write differs: one that is refused counts as done if the file already has its bytes.
    let put = |text: &'static str, condition| call(storage.put(&probe, Bytes::from(text), condition), PERMISSIONS);
    let is_written = put("first", Condition::IfAbsent).await;
    let trial = async {
        call(storage.tail(&probe, 1), PERMISSIONS).await?;
        let stale = "\"00000000000000000000000000000000\"";
        let is_ignored = put("second", Condition::IfAbsent).await? || put("third", Condition::IfVersion(stale)).await?;
        call(storage.delete(&probe, Some(stale)), "the credentials must delete there, and the server accept If-Match")
            .await?;
        Ok::<_, Finding>(is_ignored)
    };
    let ignores_conditions = if is_written.is_ok() { trial.await } else { Ok(false) };
    // A write that got no answer may have taken effect all the same.
    let deleted = call(storage.delete(&probe, None), format!("delete that file yourself: {PERMISSIONS}")).await;
    is_written?;
    deleted?;
    Ok(match ignores_conditions? {
        true => Finding::failed(format!("{store} ignores conditional writes, so its lock keeps nobody out"))
            .fix("use a server that honours If-None-Match and If-Match"),
        false => Finding::ok(format!("{store} can be written, and can hold the lock")),
    })
}

async fn call<T>(request: impl Future<Output = Result<T>>, fix: impl Into<String>) -> Result<T, Finding> {
    with_timeout("the store", async { request.await.map_err(|error| Finding::failed(error).fix(fix)) }).await
}
