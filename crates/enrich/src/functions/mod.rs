//! Functions that know what registries and lists know.

mod crypto_pan;
mod numbers;
mod vendors;
mod web;

use weir_api::FunctionDef;

pub static FUNCTIONS: &[&FunctionDef] = &[
    &numbers::PROTOCOL_NAME,
    &numbers::PORT_NAME,
    &vendors::MAC_VENDOR,
    &web::REGISTERED_DOMAIN,
    &web::PUBLIC_SUFFIX,
    &web::PARSE_USER_AGENT,
    &crypto_pan::CRYPTO_PAN,
];
