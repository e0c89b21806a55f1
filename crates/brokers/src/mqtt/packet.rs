//! The packets that weir needs, in either version of the protocol.

use std::io;

use bytes::{Bytes, BytesMut};
use rumqttc::mqttbytes::{self as old_bytes, v4 as old};
use rumqttc::v5::mqttbytes::{self as new_bytes, v5 as new};
use weir_api::FromWord;
use weir_net::location::Login;

/// How many messages a broker that names no limit is sent ahead. The strictest of them allow this many.
const USUAL_WINDOW: u16 = 100;
/// Not a reason that MQTT has for a `PUBACK`, but Mosquitto gives it.
const PACKET_TOO_LARGE: u8 = 0x95;
/// How a broker of 3.1.1 answers a later version.
const UNKNOWN_VERSION: [u8; 4] = [0x20, 2, 0, 1];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Version {
    Old,
    New,
}

impl FromWord for Version {
    const PLACEHOLDER: &'static str = "VERSION";

    fn from_word(word: &str) -> Result<Self, String> {
        match word {
            "3.1.1" => Ok(Self::Old),
            "5" => Ok(Self::New),
            _ => Err("`5` or `3.1.1`".into()),
        }
    }
}

pub enum Outgoing<'o> {
    /// A session that has an `expiry`, in seconds, outlasts the connection.
    Connect {
        id: &'o str,
        login: Option<&'o Login>,
        keep_alive: u16,
        expiry: Option<u32>,
    },
    Subscribe(&'o [String]),
    Publish {
        id: u16,
        topic: &'o str,
        body: &'o [u8],
    },
    Ack(u16),
    Ping,
    Disconnect,
}

/// What the broker has said of itself.
#[derive(Default)]
pub struct Terms {
    pub window: u16,
    pub largest: Option<u32>,
    pub keep_alive: Option<u16>,
    pub lacks_qos: bool,
}

/// Each error is the name of a reason code.
pub enum Incoming {
    Connected(Result<Terms, String>),
    Subscribed(Result<(), String>),
    /// With QoS 0 there is no `id`.
    Message {
        id: Option<u16>,
        topic: Bytes,
        body: Bytes,
        is_retained: bool,
        properties: Vec<(String, String)>,
    },
    Ack(u16, Result<(), String>),
    Disconnected(String),
    Other,
}

fn damaged(error: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("this is not MQTT: {error}"))
}

fn named(reason: impl std::fmt::Debug) -> String {
    format!("{reason:?}")
}

impl Version {
    /// Returns the packet's length.
    pub fn write(self, packet: Outgoing, out: &mut BytesMut) -> io::Result<usize> {
        match self {
            Self::Old => as_old(packet).write(out, usize::MAX).map_err(damaged),
            Self::New => as_new(packet).write(out, None).map_err(damaged),
        }
    }

    /// `None` if no packet is whole yet.
    pub fn read(self, input: &mut BytesMut) -> io::Result<Option<Incoming>> {
        match self {
            _ if input.starts_with(&UNKNOWN_VERSION) => {
                Ok(Some(Incoming::Connected(Err(named(old::ConnectReturnCode::RefusedProtocolVersion)))))
            }
            Self::Old => match old::Packet::read(input, usize::MAX) {
                Err(old_bytes::Error::InsufficientBytes(_)) => Ok(None),
                packet => packet.map(of_old).map(Some).map_err(damaged),
            },
            Self::New => match new::Packet::read(input, None) {
                Err(new_bytes::Error::InsufficientBytes(_)) => Ok(None),
                Err(new_bytes::Error::InvalidConnectReturnCode(PACKET_TOO_LARGE)) => {
                    Ok(Some(Incoming::Disconnected(named(new::DisconnectReasonCode::PacketTooLarge))))
                }
                packet => packet.map(of_new).map(Some).map_err(damaged),
            },
        }
    }
}

fn as_old(packet: Outgoing) -> old::Packet {
    let qos = old_bytes::QoS::AtLeastOnce;
    match packet {
        Outgoing::Connect { id, login, keep_alive, expiry } => {
            let (login, clean_session) =
                (login.map(|(user, password)| old::Login::new(user, password)), expiry.is_none());
            old::Packet::Connect(old::Connect { keep_alive, clean_session, login, ..old::Connect::new(id) })
        }
        Outgoing::Subscribe(topics) => {
            let filters = topics.iter().map(|topic| old::SubscribeFilter::new(topic.clone(), qos)).collect();
            old::Packet::Subscribe(old::Subscribe { pkid: 1, filters })
        }
        Outgoing::Publish { id, topic, body } => {
            old::Packet::Publish(old::Publish { pkid: id, ..old::Publish::new(topic, qos, body) })
        }
        Outgoing::Ack(id) => old::Packet::PubAck(old::PubAck::new(id)),
        Outgoing::Ping => old::Packet::PingReq,
        Outgoing::Disconnect => old::Packet::Disconnect,
    }
}

fn as_new(packet: Outgoing) -> new::Packet {
    let qos = new_bytes::QoS::AtLeastOnce;
    match packet {
        Outgoing::Connect { id, login, keep_alive, expiry } => {
            let properties = Some(new::ConnectProperties {
                session_expiry_interval: expiry,
                receive_maximum: Some(u16::MAX),
                ..new::ConnectProperties::new()
            });
            let connect = new::Connect {
                keep_alive,
                client_id: id.to_owned(),
                clean_start: expiry.is_none(),
                properties,
            };
            new::Packet::Connect(connect, None, login.map(|(user, password)| new::Login::new(user, password)))
        }
        Outgoing::Subscribe(topics) => {
            let filter = |topic| new::Filter {
                retain_forward_rule: new::RetainForwardRule::OnNewSubscribe,
                ..new::Filter::new(topic, qos)
            };
            new::Packet::Subscribe(new::Subscribe {
                pkid: 1,
                filters: topics.iter().map(filter).collect(),
                properties: None,
            })
        }
        Outgoing::Publish { id, topic, body } => new::Packet::Publish(new::Publish {
            pkid: id,
            ..new::Publish::new(topic, qos, body.to_vec(), None)
        }),
        Outgoing::Ack(id) => new::Packet::PubAck(new::PubAck::new(id, None)),
        Outgoing::Ping => new::Packet::PingReq(new::PingReq),
        Outgoing::Disconnect => {
            new::Packet::Disconnect(new::Disconnect::new(new::DisconnectReasonCode::NormalDisconnection))
        }
    }
}

fn of_old(packet: old::Packet) -> Incoming {
    match packet {
        old::Packet::ConnAck(old::ConnAck { code: old::ConnectReturnCode::Success, .. }) => {
            Incoming::Connected(Ok(Terms { window: USUAL_WINDOW, ..Terms::default() }))
        }
        old::Packet::ConnAck(answer) => Incoming::Connected(Err(named(answer.code))),
        old::Packet::SubAck(answer) => {
            let granted = old::SubscribeReasonCode::Success(old_bytes::QoS::AtLeastOnce);
            Incoming::Subscribed(
                answer.return_codes.iter().find(|code| **code != granted).map(named).map_or(Ok(()), Err),
            )
        }
        old::Packet::Publish(message) => Incoming::Message {
            id: (message.qos != old_bytes::QoS::AtMostOnce).then_some(message.pkid),
            topic: message.topic.into(),
            body: message.payload,
            is_retained: message.retain,
            properties: Vec::new(),
        },
        old::Packet::PubAck(answer) => Incoming::Ack(answer.pkid, Ok(())),
        _ => Incoming::Other,
    }
}

fn of_new(packet: new::Packet) -> Incoming {
    match packet {
        new::Packet::ConnAck(new::ConnAck { code: new::ConnectReturnCode::Success, properties, .. }) => {
            let said = properties.as_ref();
            Incoming::Connected(Ok(Terms {
                window: said.and_then(|said| said.receive_max).unwrap_or(u16::MAX).max(1),
                largest: said.and_then(|said| said.max_packet_size),
                keep_alive: said.and_then(|said| said.server_keep_alive).filter(|seconds| *seconds > 0),
                lacks_qos: said.is_some_and(|said| said.max_qos == Some(0)),
            }))
        }
        new::Packet::ConnAck(answer) => Incoming::Connected(Err(named(answer.code))),
        new::Packet::SubAck(answer) => {
            let granted = new::SubscribeReasonCode::Success(new_bytes::QoS::AtLeastOnce);
            Incoming::Subscribed(
                answer.return_codes.iter().find(|code| **code != granted).map(named).map_or(Ok(()), Err),
            )
        }
        new::Packet::Publish(message) => Incoming::Message {
            id: (message.qos != new_bytes::QoS::AtMostOnce).then_some(message.pkid),
            topic: message.topic,
            body: message.payload,
            is_retained: message.retain,
            properties: message.properties.map(|properties| properties.user_properties).unwrap_or_default(),
        },
        new::Packet::PubAck(new::PubAck { pkid, reason, .. }) => {
            let is_taken =
                matches!(reason, new::PubAckReason::Success | new::PubAckReason::NoMatchingSubscribers);
            Incoming::Ack(pkid, if is_taken { Ok(()) } else { Err(named(reason)) })
        }
        new::Packet::Disconnect(farewell) => Incoming::Disconnected(named(farewell.reason_code)),
        _ => Incoming::Other,
    }
}
