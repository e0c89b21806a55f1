//! Where a service is, and its clients for each region.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::Duration;

use aws_config::{Region, SdkConfig};
use parking_lot::Mutex;
use url::Url;
use weir_api::{Diagnostic, Fault, Options, Result};
use weir_cloud::aws::{self, is_region};
use weir_net::fault::Direction;
use weir_net::location::Location;
use weir_net::{Tls, block_on};

use crate::failure::Failure;

/// How many regions' clients are kept.
const MOST_REGIONS: usize = 64;

#[derive(Options)]
pub struct Reaching {
    /// Where requests go in place of the region's endpoint. By default, `AWS_ENDPOINT_URL` if that is set.
    pub endpoint: Option<Location>,
    /// How long to wait for the server each time: a minute by default, and 16 minutes for a function's answer.
    pub timeout: Option<Duration>,
    #[option(flatten)]
    pub tls: Tls,
}

pub struct Service<C> {
    /// As in messages.
    name: &'static str,
    pub endpoint: Option<Url>,
    pub timeout: Duration,
    pub tls: Tls,
    way: Direction,
    make: fn(&SdkConfig) -> C,
    usual_region: OnceLock<Option<String>>,
    clients: Mutex<(Option<SdkConfig>, HashMap<String, C>)>,
}

impl<C: Clone> Service<C> {
    pub fn new(
        name: &'static str,
        reaching: Reaching,
        way: Direction,
        make: fn(&SdkConfig) -> C,
    ) -> Result<Self> {
        let endpoint = reaching.endpoint.or_else(|| aws::endpoint_of(&name.to_uppercase()).map(Location));
        Ok(Self {
            name,
            endpoint: endpoint.as_ref().map(web_address).transpose()?,
            timeout: reaching.timeout.unwrap_or(Duration::from_secs(60)),
            tls: reaching.tls,
            way,
            make,
            usual_region: OnceLock::new(),
            clients: Mutex::default(),
        })
    }

    /// The given region, or else that of the environment or the profile. An emulator needs none.
    pub fn region<'r>(&'r self, given: Option<&'r str>) -> Result<&'r str> {
        let usual = || self.usual_region.get_or_init(|| block_on(aws::region())).as_deref();
        given.or_else(usual).or(self.endpoint.as_ref().map(|_| "us-east-1")).ok_or_else(|| {
            Diagnostic::error(format!("{} needs a region", self.name))
                .help("add `--region`, or set AWS_REGION")
        })
    }

    pub fn client(&self, region: Option<&str>) -> Result<C> {
        let region = self.region(region)?;
        let (config, clients) = &mut *self.clients.lock();
        if let Some(client) = clients.get(region) {
            return Ok(client.clone());
        }
        if clients.len() >= MOST_REGIONS {
            clients.clear();
        }
        let config = match config {
            Some(config) => config,
            None => {
                let home = self.region(None).unwrap_or(region);
                config.insert(block_on(aws::sdk_config(
                    &self.tls,
                    self.timeout,
                    self.endpoint.as_ref(),
                    home,
                ))?)
            }
        };
        let client = (self.make)(&config.to_builder().region(Region::new(region.to_owned())).build());
        Ok(clients.entry(region.to_owned()).or_insert(client).clone())
    }

    /// `place` is the queue, stream or function.
    pub fn fault(&self, place: &str, failure: Failure) -> Fault {
        // Credentials are looked for again, since they may have been renewed.
        if failure.is_of_credentials() {
            *self.clients.lock() = Default::default();
        }
        failure.into_fault(&self.describe(place), self.way)
    }

    pub fn describe(&self, place: &str) -> String {
        format!("{} {place}", self.name)
    }

    /// Tells a place from all others, from run to run.
    pub fn locate(&self, place: &str, region: Option<&str>) -> String {
        let at = self.endpoint.as_ref().map_or_else(|| self.region(region).unwrap_or_default(), Url::as_str);
        format!("{} at {at}", self.describe(place))
    }
}

pub fn web_address(location: &Location) -> Result<Url> {
    Ok(location.parse(&["https", "http"])?.0)
}

pub fn check_region(name: &str) -> Result<(), String> {
    is_region(name)
        .then_some(())
        .ok_or_else(|| format!("{name:?} is not the name of a region, such as eu-west-1"))
}

/// The region in an ARN.
pub fn region_of_arn(name: &str) -> Option<&str> {
    name.strip_prefix("arn:")?.split(':').nth(2).filter(|region| is_region(region))
}
