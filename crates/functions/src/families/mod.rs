//! The functions, one module for each part of the reference.

mod addresses;
mod conversions;
mod encodings;
mod environment;
mod hashes;
mod lists;
mod locations;
mod numbers;
mod patterns;
mod records;
mod security;
mod sequences;
mod spellings;
mod strings;
mod syslog;
mod times;

use weir_api::FunctionDef;

pub static ALL: &[(&str, &[&FunctionDef])] = &[
    ("Strings", strings::ALL),
    ("Searching text", patterns::ALL),
    ("Lengths and slices", sequences::ALL),
    ("Types and conversions", conversions::ALL),
    ("Numbers", numbers::ALL),
    ("Numbers as text", spellings::ALL),
    ("Times", times::ALL),
    ("Addresses", addresses::ALL),
    ("Lists", lists::ALL),
    ("Records", records::ALL),
    ("Hashes and random values", hashes::ALL),
    ("Encodings", encodings::ALL),
    ("URLs and paths", locations::ALL),
    ("Sensitive and hostile text", security::ALL),
    ("Syslog", syslog::ALL),
    ("Environment", environment::ALL),
];
