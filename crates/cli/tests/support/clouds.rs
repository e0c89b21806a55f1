//! MinIO and Azurite, each with its vendor's Python client to fill it and look into it.

use super::client::Client;
use super::services::{AZURITE_KEYS, MINIO_KEYS, Server, azurite, minio};

const S3: &str = "import boto3, gzip, json, sys
s3 = boto3.client('s3', 'us-east-1', endpoint_url=sys.argv[1], aws_access_key_id=sys.argv[2], aws_secret_access_key=sys.argv[3])
def bucket(name, public=False):
    s3.create_bucket(Bucket=name)
    rule = {'Effect': 'Allow', 'Principal': '*', 'Action': 's3:*', 'Resource': [f'arn:aws:s3:::{name}', f'arn:aws:s3:::{name}/*']}
    if public:
        s3.put_bucket_policy(Bucket=name, Policy=json.dumps({'Version': '2012-10-17', 'Statement': [rule]}))
def put(key, data, bucket='logs'):
    s3.put_object(Bucket=bucket, Key=key, Body=data)
def names(bucket='logs'):
    return [item['Key'] for item in s3.list_objects_v2(Bucket=bucket).get('Contents', [])]
def get(key, bucket='logs'):
    return s3.get_object(Bucket=bucket, Key=key)['Body'].read()
def take(bucket='logs'):
    text = ''.join(get(key, bucket).decode() for key in names(bucket))
    for key in names(bucket):
        s3.delete_object(Bucket=bucket, Key=key)
    return text
bucket('logs')";

const AZURE: &str = "import datetime, json, sys, azure.storage.blob as blob
account, key = sys.argv[2:]
logs = blob.BlobServiceClient(f'{sys.argv[1]}/{account}', {'account_name': account, 'account_key': key}).create_container('logs')
def put(name, data):
    logs.upload_blob(name, data, overwrite=True)
def take():
    text = ''.join(logs.download_blob(name).readall().decode() for name in logs.list_blob_names())
    for name in list(logs.list_blob_names()):
        logs.delete_blob(name)
    return text
def sas():
    expiry = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(hours=1)
    return blob.generate_container_sas(account, 'logs', key, permission='rl', expiry=expiry)
blocks = {}
def grow(name, record):
    'Adds a record before the footer, as Azure does to a flow log.'
    client, ids = logs.get_blob_client(name), blocks.setdefault(name, [])
    if not ids:
        client.stage_block('head', '{\"records\":[')
        client.stage_block('foot', ']}')
    client.stage_block(f'{len(ids):04}', (',' if ids else '') + record)
    ids.append(f'{len(ids):04}')
    client.commit_block_list(['head', *ids, 'foot'])";

pub struct Cloud {
    pub server: Server,
    client: Client,
}

impl Cloud {
    /// With the bucket `logs`.
    pub fn s3() -> Option<Self> {
        Self::new(minio()?, S3, MINIO_KEYS)
    }

    /// With the container `logs`.
    pub fn azure() -> Option<Self> {
        Self::new(azurite()?, AZURE, AZURITE_KEYS)
    }

    fn new(server: Server, script: &str, keys: (&str, &str)) -> Option<Self> {
        let client = Client::new(script, &[&format!("http://127.0.0.1:{}", server.port), keys.0, keys.1])?;
        Some(Self { server, client })
    }

    #[track_caller]
    pub fn ask(&self, expression: &str) -> String {
        self.client.ask(expression)
    }

    pub fn put(&self, name: &str, text: &str) {
        self.ask(&format!("put({name:?}, {text:?})"));
    }
}

/// The options of an S3 location.
pub fn s3_query(port: u16, secret: &str) -> String {
    format!("?endpoint_override=127.0.0.1:{port}&scheme=http&access_key={}&secret_key={secret}", MINIO_KEYS.0)
}

pub fn connection_string(port: u16, key: &str) -> String {
    let account = AZURITE_KEYS.0;
    format!(
        "DefaultEndpointsProtocol=http;AccountName={account};AccountKey={key};BlobEndpoint=http://127.0.0.1:{port}/{account};"
    )
}
