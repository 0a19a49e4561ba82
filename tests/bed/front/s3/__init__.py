"""What S3 checks and moto does not."""
