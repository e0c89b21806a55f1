//! The test services and the proxy, each against an independent client.

use crate::support::proxy::{Proxy, Trouble};
use crate::support::services::{AZURITE_KEYS, MINIO_KEYS, azurite, minio, python};

#[test]
fn boto3_reaches_minio_through_a_busy_proxy() {
    let script = "import boto3, sys
s3 = boto3.client('s3', 'us-east-1', endpoint_url=sys.argv[1], aws_access_key_id=sys.argv[2], aws_secret_access_key=sys.argv[3])
print(s3.list_buckets()['ResponseMetadata']['RetryAttempts'])";
    let (Some(server), Some(mut client)) = (minio(), python(script)) else { return };
    let proxy = Proxy::new(server.port, Trouble::Answer(503));
    let output =
        client.args([&format!("http://127.0.0.1:{}", proxy.port), MINIO_KEYS.0, MINIO_KEYS.1]).output();
    assert_eq!(output.as_ref().unwrap().stdout, b"2\n", "{output:?}");
}

#[test]
fn the_azure_client_reaches_azurite() {
    let script = "import sys, azure.storage.blob as blob
service = blob.BlobServiceClient(sys.argv[1] + sys.argv[2], {'account_name': sys.argv[2], 'account_key': sys.argv[3]})
print(service.create_container('logs').exists())";
    let (Some(server), Some(mut client)) = (azurite(), python(script)) else { return };
    let output =
        client.args([&format!("http://127.0.0.1:{}/", server.port), AZURITE_KEYS.0, AZURITE_KEYS.1]).output();
    assert_eq!(output.as_ref().unwrap().stdout, b"True\n", "{output:?}");
}
