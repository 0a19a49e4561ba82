use anyhow::Result;
use aws_sdk_s3::Client;
use aws_sdk_s3::types::{
    AbortIncompleteMultipartUpload, BucketLifecycleConfiguration, CreateBucketConfiguration, ExpirationStatus,
    LifecycleRule, LifecycleRuleFilter, PublicAccessBlockConfiguration,
};

use crate::clients::aws::During;

pub async fn bucket(client: &Client, name: &str) -> Result<()> {
    // S3 refuses to be told its default region.
    let region = client.config().region().map(|region| region.as_ref()).filter(|&region| region != "us-east-1");
    let placement =
        region.map(|region| CreateBucketConfiguration::builder().location_constraint(region.into()).build());
    match client
        .create_bucket()
        .bucket(name)
        .set_create_bucket_configuration(placement)
        .send()
        .await
        .during("CreateBucket")
    {
        Err(error) if error.code != "BucketAlreadyOwnedByYou" => Err(error.into()),
        _ => Ok(()),
    }
}

pub async fn block_public_access(client: &Client, name: &str) -> Result<()> {
    let blocked = PublicAccessBlockConfiguration::builder()
        .block_public_acls(true)
        .ignore_public_acls(true)
        .block_public_policy(true)
        .restrict_public_buckets(true);
    let request = client.put_public_access_block().bucket(name).public_access_block_configuration(blocked.build());
    request.send().await.during("PutPublicAccessBlock")?;
    Ok(())
}

/// The parts of an upload that was killed are billed until they are aborted.
pub async fn expire_uploads(client: &Client, name: &str) -> Result<()> {
    let rule = LifecycleRule::builder()
        .id("gpuplan-abandoned-uploads")
        .status(ExpirationStatus::Enabled)
        .filter(LifecycleRuleFilter::builder().prefix("").build())
        .abort_incomplete_multipart_upload(AbortIncompleteMultipartUpload::builder().days_after_initiation(7).build());
    let lifecycle = BucketLifecycleConfiguration::builder().rules(rule.build()?).build()?;
    let request = client.put_bucket_lifecycle_configuration().bucket(name).lifecycle_configuration(lifecycle);
    request.send().await.during("PutBucketLifecycleConfiguration")?;
    Ok(())
}
