//! For a handler that can see only a few fields: those alone cross to its process and back.

use weir_api::{Arena, Field, Key, Record};

#[derive(PartialEq)]
pub struct Excerpt(Vec<Key<'static>>);

impl Excerpt {
    pub fn new(names: &[String]) -> Self {
        Self(names.iter().map(|name| Key::new(name)).collect())
    }

    pub fn of<'a>(&self, event: Record<'a>, arena: &'a Arena) -> Record<'a> {
        Record::collect(self.0.iter().filter_map(|key| Some(event.field(event.position(key)?))), arena)
    }
}

/// Puts an excerpt back into its event. A handler cannot have removed or moved any of its fields.
pub fn merge<'a>(excerpt: Record<'a>, event: Record<'a>, arena: &'a Arena) -> Record<'a> {
    let mut fields = event.to_vec(excerpt.len(), arena);
    excerpt.for_each_field(|field @ Field { key, value }| match event.position(key) {
        Some(index) => fields[index].value = value,
        None => fields.push(field),
    });
    Record::new(fields.into_bump_slice())
}
