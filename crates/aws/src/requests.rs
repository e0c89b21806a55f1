//! Sending a batch as several requests, of which some are in flight at once.

use std::cell::RefCell;
use std::collections::BTreeMap;

use futures_util::stream::{self, StreamExt};
use weir_api::{Fault, Message, Refusal};
use weir_net::block_on;

/// What one request may hold, and how many may be in flight.
pub struct Requests {
    pub entries: usize,
    pub bytes: usize,
    pub in_flight: usize,
}

/// Messages that go to one place.
pub struct Route<P> {
    pub place: P,
    pub indices: Vec<usize>,
    /// Whether each request waits for the one before it.
    pub is_ordered: bool,
}

/// The numbers of the messages that have each key.
pub fn group<'m, K: Ord>(
    messages: &[Message<'m>],
    key: impl Fn(&Message<'m>) -> K,
) -> BTreeMap<K, Vec<usize>> {
    let mut groups = BTreeMap::<K, Vec<usize>>::new();
    messages
        .iter()
        .enumerate()
        .for_each(|(index, message)| groups.entry(key(message)).or_default().push(index));
    groups
}

impl Requests {
    /// Messages with the same key get the same lane, and so keep their order.
    pub fn lane(&self, key: &[u8]) -> u64 {
        xxhash_rust::xxh3::xxh3_64(key) % self.in_flight as u64
    }

    /// `request` fails with [`Fault::Reject`] if it cannot tell which of its messages is bad.
    pub fn send<P>(
        &self,
        routes: &[Route<P>],
        weigh: impl Fn(usize) -> usize,
        request: impl AsyncFn(&P, &[usize]) -> Result<Vec<Refusal>, Fault>,
    ) -> Vec<Refusal> {
        let mut lanes = Vec::new();
        for route in routes {
            let requests = self.cut(&route.indices, &weigh);
            match route.is_ordered {
                true => lanes.push((route, requests)),
                false => lanes.extend(requests.into_iter().map(|request| (route, vec![request]))),
            }
        }
        // Once a whole request has failed, no more are begun.
        let outage = RefCell::new(None);
        let run = async |(route, mut requests): (&Route<P>, Vec<&[usize]>)| {
            let (mut refusals, mut setback) = (Vec::new(), None::<String>);
            requests.reverse();
            while let Some(indices) = requests.pop() {
                if let Some(cause) = setback.as_ref().or(outage.borrow().as_ref()) {
                    refusals
                        .extend(indices.iter().map(|&index| Refusal { index, fault: Fault::retry(cause) }));
                    continue;
                }
                match request(&route.place, indices).await {
                    Ok(refused) => {
                        let mut again = refused.iter().filter(|it| matches!(it.fault, Fault::Retry { .. }));
                        setback = again.next().filter(|_| route.is_ordered).map(|it| it.fault.to_string());
                        refusals.extend(refused);
                    }
                    Err(Fault::Reject(_)) if indices.len() > 1 => {
                        let (first, second) = indices.split_at(indices.len() / 2);
                        requests.extend([second, first]);
                    }
                    Err(fault) => {
                        if !matches!(fault, Fault::Reject(_)) {
                            outage.replace(Some(fault.to_string()));
                        }
                        refusals.push(Refusal { index: indices[0], fault });
                        requests.push(&indices[1..]);
                        requests.pop_if(|rest| rest.is_empty());
                    }
                }
            }
            refusals
        };
        block_on(stream::iter(lanes).map(run).buffer_unordered(self.in_flight).concat())
    }

    fn cut<'i>(&self, mut indices: &'i [usize], weigh: impl Fn(usize) -> usize) -> Vec<&'i [usize]> {
        let mut requests = Vec::new();
        while !indices.is_empty() {
            let mut size = 0;
            let fitting = indices.iter().take(self.entries).take_while(|&&index| {
                size += weigh(index);
                size <= self.bytes
            });
            let (request, rest) = indices.split_at(fitting.count().max(1));
            requests.push(request);
            indices = rest;
        }
        requests
    }
}
