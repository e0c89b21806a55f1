//! Digests, which are all written in lower-case hexadecimal, and random values.

use std::hash::{BuildHasher, RandomState};

use hmac::{EagerHash, Hmac, KeyInit, Mac};
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};
use weir_api::{Arena, ArenaString, FunctionDef, function};

use crate::support::arguments::choice;
use crate::support::scratch::hex;

pub static ALL: &[&FunctionDef] = &[&MD5, &SHA1, &SHA256, &SHA512, &CRC32, &XXH3, &HMAC, &UUID, &RANDOM];

/// Gives the MD5 digest, in hexadecimal.
#[function(hides_secrets, example(r#"md5("abc")"#, r#""900150983cd24fb0d6963f7d28e17f72""#))]
fn md5<'a>(data: &[u8], arena: &'a Arena) -> &'a str {
    hex(&Md5::digest(data), arena)
}

/// Gives the SHA-1 digest, in hexadecimal.
#[function(hides_secrets, example(r#"sha1("abc")"#, r#""a9993e364706816aba3e25717850c26c9cd0d89d""#))]
fn sha1<'a>(data: &[u8], arena: &'a Arena) -> &'a str {
    hex(&Sha1::digest(data), arena)
}

/// Gives the SHA-256 digest, in hexadecimal.
#[function(
    hides_secrets,
    example(r#"sha256("abc")"#, r#""ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad""#)
)]
fn sha256<'a>(data: &[u8], arena: &'a Arena) -> &'a str {
    hex(&Sha256::digest(data), arena)
}

/// Gives the SHA-512 digest, in hexadecimal.
#[function(hides_secrets, example(r#"sha512("abc").slice(0, 32)"#, r#""ddaf35a193617abacc417349ae204131""#))]
fn sha512<'a>(data: &[u8], arena: &'a Arena) -> &'a str {
    hex(&Sha512::digest(data), arena)
}

/// Gives the CRC-32 checksum that gzip and ZIP use, in hexadecimal.
#[function(hides_secrets, example(r#"crc32("123456789")"#, r#""cbf43926""#))]
fn crc32<'a>(data: &[u8], arena: &'a Arena) -> &'a str {
    hex(&crc32fast::hash(data).to_be_bytes(), arena)
}

/// Gives the 64-bit XXH3 hash, in hexadecimal. It is quick, but not made to withstand an attacker.
///
/// For a number, as in sampling or sharding, write `xxh3(key).parse_int(16) % 10`.
#[function(hides_secrets, example(r#"xxh3("")"#, r#""2d06800538d394c2""#))]
fn xxh3<'a>(data: &[u8], arena: &'a Arena) -> &'a str {
    hex(&xxhash_rust::xxh3::xxh3_64(data).to_be_bytes(), arena)
}

/// Gives a digest that depends on a key, in hexadecimal. The algorithm is SHA-256 unless given.
///
/// With `secret(…)` as the key it makes pseudonyms that cannot be undone by trying likely values.
#[function(
    hides_secrets,
    example(
        r#"hmac("what do ya want for nothing?", "Jefe")"#,
        r#""5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843""#
    )
)]
fn hmac<'a>(data: &[u8], key: &[u8], algorithm: Option<&Algorithm>, arena: &'a Arena) -> &'a str {
    match algorithm {
        None | Some(Algorithm::Sha256) => keyed::<Sha256>(data, key, arena),
        Some(Algorithm::Sha512) => keyed::<Sha512>(data, key, arena),
        Some(Algorithm::Sha1) => keyed::<Sha1>(data, key, arena),
        Some(Algorithm::Md5) => keyed::<Md5>(data, key, arena),
    }
}

choice!(Algorithm { Sha256 = "sha256", Sha512 = "sha512", Sha1 = "sha1", Md5 = "md5" });

fn keyed<'a, D: EagerHash>(data: &[u8], key: &[u8], arena: &'a Arena) -> &'a str {
    let mac = Hmac::<D>::new_from_slice(key).expect("HMAC takes a key of any length");
    hex(&mac.chain_update(data).finalize().into_bytes(), arena)
}

/// Makes a random UUID of version 4.
#[function(
    volatile,
    example("uuid() =~ /^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$/", "true")
)]
fn uuid<'a>(arena: &'a Arena) -> ArenaString<'a> {
    let mut bytes = (u128::from(random_bits()) << 64 | u128::from(random_bits())).to_be_bytes();
    bytes[6] = bytes[6] & 0x0f | 0x40;
    bytes[8] = bytes[8] & 0x3f | 0x80;
    let (digits, mut out) = (hex(&bytes, arena), ArenaString::with_capacity_in(36, arena));
    out.extend([
        &digits[..8],
        "-",
        &digits[8..12],
        "-",
        &digits[12..16],
        "-",
        &digits[16..20],
        "-",
        &digits[20..],
    ]);
    out
}

/// Gives a random number from 0 up to, but not including, 1.
#[function(volatile, example("floor(random())", "0"))]
fn random() -> f64 {
    (random_bits() >> 11) as f64 / (1_u64 << 53) as f64
}

/// Each `RandomState` has a new key, derived from 128 bits that the system gave this thread, so
/// threads and machines do not run into each other's sequences.
fn random_bits() -> u64 {
    RandomState::new().hash_one(())
}
