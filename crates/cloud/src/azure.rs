//! Azure Blob Storage.

use std::collections::HashMap;
use std::sync::Arc;

use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use url::Url;
use weir_api::{ConnectorDef, Diagnostic, Options, Part, Result, Secret};
use weir_net::block_on;

use crate::bucket::{Connection, Provider, no_retries};
use crate::location::{Location, variable};
use crate::read::Reading;
use crate::transport::{NoIdentity, Transport, cause};
use crate::write::Writing;

const SCHEMES: &[&str] = &["az", "azure"];

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "azure-blob",
        schemes: SCHEMES,
        source: Some(Part::new(|ReadBlobs { reading, account }| {
            let location = Location::parse(&reading.location.0, SCHEMES)?;
            let provider = Azure::new(&location, account)?;
            reading.build(location, provider)
        })),
        target: Some(Part::new(|WriteBlobs { mut writing, account }| {
            let location = Location::of_target(&mut writing.location, SCHEMES)?;
            writing.build(&location, Azure::new(&location, account)?)
        })),
        remote_examples: &[
            "from azure-blob az://insights-logs-flowlogflowevent/** --follow read azure-flow-logs | to flows.json",
            "export | to az://archive/events.json.zst --account mylogs",
        ],
        ..ConnectorDef::default()
    }
}

/// Reads blobs from Azure, at `az://CONTAINER/PATH`.
///
/// With no key, signature or connection string, credentials come from a service principal or workload identity
/// in the environment, the machine's managed identity, or `az login`.
///
/// A shared access signature may follow a `?`, as may the options `endpoint_override` (the account's whole
/// address) and `scheme`.
#[derive(Options)]
struct ReadBlobs {
    #[option(flatten)]
    reading: Reading,
    #[option(flatten)]
    account: Account,
}

/// Writes block blobs to Azure. Locations and credentials are as for reading.
#[derive(Options)]
struct WriteBlobs {
    #[option(flatten)]
    writing: Writing,
    #[option(flatten)]
    account: Account,
}

#[derive(Options)]
struct Account {
    /// The storage account, or `AZURE_STORAGE_ACCOUNT`.
    account: Option<String>,
    /// Its key, or `AZURE_STORAGE_KEY`.
    account_key: Option<Secret>,
    /// A shared access signature, or `AZURE_STORAGE_SAS_TOKEN`.
    sas: Option<Secret>,
    /// All of these in one, or `AZURE_STORAGE_CONNECTION_STRING`.
    connection_string: Option<Secret>,
}

struct Azure {
    container: String,
    account: Option<String>,
    endpoint: Option<Url>,
    /// The key or signature, if there is one.
    secret: Option<(AzureConfigKey, String)>,
    is_emulator: bool,
}

impl Azure {
    fn new(Location { bucket, query, .. }: &Location, given: Account) -> Result<Self> {
        let expose = |secret: Option<Secret>| secret.map(|secret| secret.expose().to_owned());
        let is_signature = |(name, _): &(&str, &str)| !matches!(*name, "scheme" | "endpoint_override");
        let signature = query.get("sig").map(|_| {
            query
                .pairs()
                .filter(is_signature)
                .map(|(name, value)| format!("{name}={value}"))
                .collect::<Vec<_>>()
                .join("&")
        });
        if signature.is_none() {
            query.check(&[])?;
        }
        let parse = |text: &str| -> HashMap<String, String> {
            let pairs = text.split(';').filter_map(|pair| pair.trim().split_once('='));
            pairs.map(|(name, value)| (name.to_ascii_lowercase(), value.to_owned())).collect()
        };
        // The environment's string is not for an account that the user has named instead.
        let is_meant = |text: &String| {
            given.account.is_none() || parse(text).get("accountname") == given.account.as_ref()
        };
        let text = expose(given.connection_string)
            .or_else(|| variable("AZURE_STORAGE_CONNECTION_STRING").filter(is_meant));
        let mut parts = text.as_deref().map(parse).unwrap_or_default();
        let is_emulator = parts.contains_key("usedevelopmentstorage");
        if text.is_some()
            && !(is_emulator || parts.contains_key("accountname") || parts.contains_key("blobendpoint"))
        {
            return Err(Diagnostic::error(
                "the connection string has neither `AccountName` nor `BlobEndpoint`",
            )
            .help("copy all of it from the account's access keys, and put it in quotes"));
        }
        let usual = ["AZURE_STORAGE_ACCOUNT", "AZURE_STORAGE_ACCOUNT_NAME"].into_iter().find_map(variable);
        let account = given.account.or_else(|| parts.remove("accountname")).or(usual);
        let of_suffix = account.as_ref().zip(parts.get("endpointsuffix")).map(|(account, suffix)| {
            format!(
                "{}://{account}.blob.{suffix}",
                parts.get("defaultendpointsprotocol").map_or("https", |scheme| scheme)
            )
        });
        let endpoint = query.endpoint(
            parts.remove("blobendpoint").or(of_suffix).or_else(|| variable("AZURE_STORAGE_ENDPOINT")),
        )?;
        let (key, sas) = (|key| (AzureConfigKey::AccessKey, key), |sas| (AzureConfigKey::SasKey, sas));
        let secret = [
            expose(given.account_key).map(key),
            expose(given.sas).or(signature).map(sas),
            parts.remove("accountkey").map(key),
            parts.remove("sharedaccesssignature").map(sas),
            variable("AZURE_STORAGE_KEY").map(key),
            variable("AZURE_STORAGE_SAS_TOKEN").map(sas),
        ];
        let account = account.or_else(|| endpoint.as_ref().and_then(account_of));
        let usual = account
            .as_ref()
            .filter(|_| !is_emulator)
            .map(|account| format!("{account}.blob.core.windows.net"));
        let endpoint = endpoint.map_or_else(|| query.endpoint(usual), |named| Ok(Some(named)))?;
        Ok(Self {
            container: bucket.clone(),
            account,
            endpoint,
            secret: secret.into_iter().flatten().next(),
            is_emulator,
        })
    }
}

/// An emulator has the account in its path, and Azure in its host.
fn account_of(endpoint: &Url) -> Option<String> {
    let in_path = endpoint.path_segments()?.next().filter(|name| !name.is_empty());
    in_path.or_else(|| endpoint.host_str()?.split('.').next()).map(str::to_owned)
}

impl Provider for Azure {
    fn domains(&self) -> &[&str] {
        &[".core.windows.net", ".core.usgovcloudapi.net", ".core.chinacloudapi.cn", ".fabric.microsoft.com"]
    }

    fn endpoint(&self) -> Option<&Url> {
        self.endpoint.as_ref()
    }

    fn connect(&self, transport: &Transport, is_anonymous: bool) -> object_store::Result<Connection> {
        if self.account.is_none() && !self.is_emulator {
            let source =
                "no account is named; add `--account NAME`, or set AZURE_STORAGE_CONNECTION_STRING".into();
            return Err(object_store::Error::Generic { store: "Azure", source });
        }
        let builder = match self.secret.clone() {
            Some((kind, secret)) => MicrosoftAzureBuilder::new().with_config(kind, secret),
            None => MicrosoftAzureBuilder::from_env(),
        };
        let builder = builder.with_container_name(&self.container).with_use_emulator(self.is_emulator);
        let builder = self.account.iter().fold(builder, MicrosoftAzureBuilder::with_account);
        let builder =
            self.endpoint.iter().map(Url::to_string).fold(builder, MicrosoftAzureBuilder::with_endpoint);
        let builder = builder.with_http_connector(transport.clone()).with_retry(no_retries());
        let signed = |builder: MicrosoftAzureBuilder| {
            let store = builder.build()?;
            block_on(store.credentials().get_credential())
                .map(|_| Connection { store: Arc::new(store), is_anonymous: false })
        };
        if !is_anonymous {
            match signed(builder.clone()) {
                Err(error) if cause::<NoIdentity>(&error).is_some() => {}
                found => return found,
            }
            if let Some(Ok(logged_in)) =
                transport.may_use_identity().then(|| signed(builder.clone().with_use_azure_cli(true)))
            {
                return Ok(logged_in);
            }
        }
        Ok(Connection { store: Arc::new(builder.with_skip_signature(true).build()?), is_anonymous: true })
    }

    fn has_growing_objects(&self) -> bool {
        true
    }

    fn credentials_hint(&self) -> &str {
        "set AZURE_STORAGE_CONNECTION_STRING, or run `az login`"
    }
}
