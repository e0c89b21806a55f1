//! Crypto-PAn, by Xu, Fan, Ammar and Moon: pseudonyms for addresses that keep their common prefixes.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use aes::cipher::{BlockCipherEncrypt, KeyInit};
use aes::{Aes128, Block};
use weir_api::{Literal, Prepare, Scope, Value, function};

pub struct PanKey {
    cipher: Aes128,
    pad: u128,
}

impl Prepare for PanKey {
    const KIND: &'static str = "key";

    fn announce(key: &str, scope: &Scope) {
        scope.conceal(key);
    }

    fn prepare(literal: Literal) -> Result<Self, String> {
        let text = if let Literal::Value(Value::Text(text)) = literal { text } else { "" };
        let bytes =
            hex::decode(text.trim()).ok().filter(|bytes| bytes.len() == 32).unwrap_or_else(|| text.into());
        let (&[key, pad], []) = bytes.as_chunks::<16>() else {
            return Err(
                "the key must be 64 hexadecimal digits or 32 bytes; `openssl rand -hex 32` makes one".into(),
            );
        };
        let (cipher, mut pad) = (Aes128::new(&key.into()), Block::from(pad));
        cipher.encrypt_block(&mut pad);
        Ok(Self { cipher, pad: u128::from_be_bytes(pad.into()) })
    }
}

impl PanKey {
    /// Each of the first `N` bits is flipped or not, as the bits before it decide.
    fn scramble<const N: usize>(&self, bits: u128) -> u128 {
        let mut blocks: [Block; N] = std::array::from_fn(|known| {
            let rest = u128::MAX >> known;
            (bits & !rest | self.pad & rest).to_be_bytes().into()
        });
        self.cipher.encrypt_blocks(&mut blocks);
        blocks
            .iter()
            .enumerate()
            .fold(bits, |bits, (place, block)| bits ^ u128::from(block[0] >> 7) << (127 - place))
    }
}

/// Gives an address a pseudonym with Crypto-PAn. Addresses that share a prefix get pseudonyms that share one as long.
///
/// The key is 64 hexadecimal digits or 32 bytes, as from `secret("NAME")`. Whoever has it can undo the change.
#[function(
    hides_secrets,
    example(
        r#"crypto_pan(128.11.68.132, "1522178d33a4cf80130a5b1649907d10d8988f837979652762574c2d2a842202")"#,
        r#""135.242.180.132""#
    )
)]
fn crypto_pan(address: IpAddr, key: &PanKey) -> IpAddr {
    match address {
        IpAddr::V4(address) => {
            Ipv4Addr::from_bits((key.scramble::<32>(u128::from(address.to_bits()) << 96) >> 96) as u32).into()
        }
        IpAddr::V6(address) => Ipv6Addr::from_bits(key.scramble::<128>(address.to_bits())).into(),
    }
}
