//! The `in` operator.

use std::net::IpAddr;
use std::sync::Arc;

use foldhash::HashSet;

use crate::{Arena, Constant, IpNet, Number, Stop, Value, equal};

pub fn contains<'a>(whole: Value<'a>, item: Value<'a>, arena: &'a Arena) -> Result<bool, Stop> {
    let text = || item.to_text(arena).ok_or_else(|| Stop::not("a string", item));
    match whole {
        Value::List(members) => Ok(members.iter().any(|member| is_member(member.open(arena), item, arena))),
        Value::Subnet(subnet) => covers(subnet, item).ok_or_else(|| Stop::not("an address", item)),
        Value::Record(record) => Ok(record.get_named(text()?).is_some()),
        Value::Text(haystack) => match subnet_of(whole).and_then(|subnet| covers(subnet, item)) {
            Some(covered) => Ok(covered),
            None => Ok(haystack.contains(text()?)),
        },
        _ => Err(Stop::not("a list, subnet, string or record", whole)),
    }
}

fn subnet_of(value: Value) -> Option<IpNet> {
    match value {
        Value::Text(text) if text.len() > 50 || !text.contains('/') => None,
        _ => value.to_subnet(),
    }
}

fn covers(subnet: IpNet, item: Value) -> Option<bool> {
    item.to_ip().map(|address| subnet.contains(&address)).or_else(|| Some(subnet.contains(&subnet_of(item)?)))
}

/// A subnet in a list stands for every address in it.
fn is_member<'a>(member: Value<'a>, item: Value<'a>, arena: &'a Arena) -> bool {
    equal(member, item, arena) || subnet_of(member).and_then(|subnet| covers(subnet, item)) == Some(true)
}

/// A constant list, arranged so that its length hardly matters.
pub struct Set {
    list: Arc<Constant>,
    texts: HashSet<Box<str>>,
    addresses: HashSet<IpAddr>,
    integers: HashSet<i128>,
    subnets: Vec<IpNet>,
    /// The positions of members of other types.
    others: Vec<usize>,
    /// The positions of strings, which may equal a value of another type as `"443"` does.
    convertible: Vec<usize>,
}

impl Set {
    pub fn new(list: Arc<Constant>) -> Self {
        let (texts, addresses, integers, subnets, others, convertible) = Default::default();
        let mut set = Self { list: list.clone(), texts, addresses, integers, subnets, others, convertible };
        let arena = Arena::new();
        for (position, member) in members(&list).iter().map(|member| member.open(&arena)).enumerate() {
            set.subnets.extend(subnet_of(member));
            match member {
                Value::Text(text) => {
                    set.texts.insert(text.into());
                    set.convertible.push(position);
                }
                Value::Ip(address) => _ = set.addresses.insert(address.to_canonical()),
                Value::Int(integer) => _ = set.integers.insert(integer.into()),
                Value::Subnet(_) => {}
                _ => set.others.push(position),
            }
        }
        set
    }

    pub fn members(&self) -> &[Value<'_>] {
        members(&self.list)
    }

    pub fn has_subnets(&self) -> bool {
        !self.subnets.is_empty()
    }

    pub fn contains<'a>(&'a self, item: Value<'a>, arena: &'a Arena) -> bool {
        let is_at = |position: &usize| equal(members(&self.list)[*position].open(arena), item, arena);
        let integer = || item.to_number().and_then(Number::to_int);
        let found = match item {
            Value::Text(text) => self.texts.contains(text),
            Value::Time(_) | Value::Duration(_) => {
                return (0..members(&self.list).len()).any(|at| is_at(&at));
            }
            _ => self.convertible.iter().any(is_at),
        };
        if found
            || (!self.integers.is_empty()
                && integer().is_some_and(|integer| self.integers.contains(&integer)))
        {
            return true;
        }
        let has_addresses = !self.addresses.is_empty() || !self.subnets.is_empty();
        let covered = has_addresses
            && match item.to_ip() {
                Some(address) => {
                    self.addresses.contains(&address)
                        || self.subnets.iter().any(|subnet| subnet.contains(&address))
                }
                None => subnet_of(item)
                    .is_some_and(|inner| self.subnets.iter().any(|subnet| subnet.contains(&inner))),
            };
        covered || self.others.iter().any(is_at)
    }
}

fn members(list: &Constant) -> &[Value<'_>] {
    if let Value::List(members) = list.get() { members } else { &[] }
}
