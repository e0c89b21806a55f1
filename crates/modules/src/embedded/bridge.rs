//! Values into JavaScript and back.
//!
//! All of it happens during a visit, whose arena every `'static` here stands for.

use std::cell::{Cell, RefCell};
use std::ptr;
use std::rc::Rc;

use foldhash::HashMap;
use rquickjs::qjs::{self, JSAtom, JSClassID, JSValue};
use weir_api::{Arena, ArenaVec, Field, Key, MAX_DEPTH, Number, Record, Value};

use super::lazy::{self, Lazy};
use super::limits::{Breach, Limits};
use super::raw::{Held, Js, Raw, check, tag};

/// Up to here a float holds every integer.
const MAX_SAFE: i128 = (1 << 53) - 1;

/// It outlives its runtime, whose objects point to it.
pub struct Bridge {
    pub raw: Raw,
    pub class: JSClassID,
    pub limits: Rc<Limits>,
    arena: Cell<*const Arena>,
    /// How large the arena may get in this call.
    ceiling: Cell<usize>,
    /// The atoms that have been seen in this visit. A symbol has no key.
    keys: RefCell<HashMap<JSAtom, Option<&'static Key<'static>>>>,
    /// The objects that borrow from this visit.
    pub borrowers: RefCell<Vec<*const Lazy>>,
    to_json: JSAtom,
}

impl Bridge {
    pub fn new(raw: Raw, limits: Rc<Limits>) -> Js<Self> {
        Ok(Self {
            raw,
            class: lazy::register(raw)?,
            limits,
            arena: Cell::new(ptr::null()),
            ceiling: Cell::new(0),
            keys: RefCell::default(),
            borrowers: RefCell::default(),
            // The engine has this atom for good.
            to_json: raw.with_atom("toJSON", Ok)?,
        })
    }

    /// Lets JavaScript run on this thread. Whatever it keeps of the arena's values is copied before this returns.
    pub fn visit<T>(&self, arena: &Arena, work: impl FnOnce() -> T) -> T {
        // SAFETY: the context is alive.
        unsafe { qjs::JS_UpdateStackTop(qjs::JS_GetRuntime(self.raw.0)) };
        self.arena.set(arena);
        self.renew();
        let outcome = work();
        let mut packed = Vec::new();
        for lazy in self.borrowers.borrow_mut().drain(..) {
            // SAFETY: an object leaves the list when it is freed, and copying frees none.
            self.limits.lifted(|| unsafe { &*lazy }.detach(&mut packed));
        }
        // SAFETY: the map has a reference to each.
        self.keys.borrow_mut().drain().for_each(|(atom, _)| unsafe { qjs::JS_FreeAtom(self.raw.0, atom) });
        self.arena.set(ptr::null());
        outcome
    }

    /// Begins a call.
    pub fn renew(&self) {
        self.limits.renew();
        // An arena grows by doubling.
        self.ceiling.set(3 * self.arena().allocated_bytes() + self.limits.memory);
    }

    pub fn arena(&self) -> &'static Arena {
        // SAFETY: it is set for the length of a visit, and nothing that borrows from it is kept beyond that.
        unsafe { self.arena.get().as_ref() }.expect("JavaScript runs only during a visit")
    }

    /// What crosses over takes memory outside the heap too.
    fn check_room(&self) -> Js<()> {
        if self.arena().allocated_bytes() <= self.ceiling.get() {
            return Ok(());
        }
        self.limits.breach.set(Some(Breach::Memory));
        Err(self.raw.throw("out of memory"))
    }

    pub fn key(&self, atom: JSAtom) -> Js<Option<&'static Key<'static>>> {
        if let Some(key) = self.keys.borrow().get(&atom) {
            return Ok(*key);
        }
        self.check_room()?;
        // SAFETY: the atom is alive.
        let name = self.raw.own(unsafe { qjs::JS_AtomToValue(self.raw.0, atom) })?;
        let name = (tag(name.value) != qjs::JS_TAG_SYMBOL).then(|| self.raw.text(name.value, self.arena()));
        let key = name.transpose()?.map(|name| Key::in_arena(name, self.arena()));
        // SAFETY: as above.
        self.keys.borrow_mut().insert(unsafe { qjs::JS_DupAtom(self.raw.0, atom) }, key);
        Ok(key)
    }

    /// A record's fields stay behind until they are asked for.
    pub fn import(&self, value: Value<'static>) -> Js<Held> {
        let raw = self.raw;
        if matches!(value, Value::Record(_)) || matches!(value, Value::Json(text) if text.starts_with('{')) {
            return Lazy::create(self, value);
        }
        self.check_room()?;
        match value.open(self.arena()) {
            Value::Null => raw.own(qjs::JS_NULL),
            Value::Bool(value) => raw.own(if value { qjs::JS_TRUE } else { qjs::JS_FALSE }),
            Value::Text(text) => raw.string(text),
            Value::List(items) => self.import_list(items.iter().copied()),
            number if number.is_number() => match number.to_number() {
                Some(Number::Int(whole)) if whole.unsigned_abs() <= MAX_SAFE as u128 => {
                    raw.number(whole as i64 as f64)
                }
                Some(Number::Float(float)) => raw.number(float),
                _ => {
                    // SAFETY: the context is alive.
                    let global = raw.own(unsafe { qjs::JS_GetGlobalObject(raw.0) })?;
                    raw.invoke(global.value, "BigInt", &[raw.string(number.display(self.arena()))?.value])
                }
            },
            other => raw.string(other.display(self.arena())),
        }
    }

    pub fn import_list(&self, items: impl Iterator<Item = Value<'static>>) -> Js<Held> {
        // SAFETY: the context is alive.
        let list = self.raw.own(unsafe { qjs::JS_NewArray(self.raw.0) })?;
        for (index, item) in (0..).zip(items) {
            let (item, flags) = (self.import(item)?.into_value(), qjs::JS_PROP_C_W_E as _);
            // SAFETY: as above. The call takes the item.
            check(unsafe { qjs::JS_DefinePropertyValueUint32(self.raw.0, list.value, index, item, flags) })?;
        }
        Ok(list)
    }

    /// As `JSON.stringify` has it. `None` is for what that leaves out, such as `undefined`.
    pub fn export(&self, value: JSValue, depth: usize) -> Js<Option<Value<'static>>> {
        self.check_room()?;
        // SAFETY: each payload is read under its own tag.
        Ok(Some(unsafe {
            match tag(value) {
                qjs::JS_TAG_NULL => Value::Null,
                qjs::JS_TAG_BOOL => Value::Bool(qjs::JS_VALUE_GET_INT(value) != 0),
                qjs::JS_TAG_INT => Value::Int(qjs::JS_VALUE_GET_INT(value).into()),
                qjs::JS_TAG_FLOAT64 => match qjs::JS_VALUE_GET_FLOAT64(value) {
                    float if float.fract() == 0.0 && float.abs() <= MAX_SAFE as f64 => {
                        Value::Int(float as i64)
                    }
                    float if float.is_finite() => Value::Float(float),
                    _ => Value::Null,
                },
                qjs::JS_TAG_STRING | qjs::JS_TAG_STRING_ROPE => {
                    Value::Text(self.raw.text(value, self.arena())?)
                }
                qjs::JS_TAG_BIG_INT | qjs::JS_TAG_SHORT_BIG_INT => {
                    Value::Number(self.raw.text(value, self.arena())?)
                }
                qjs::JS_TAG_OBJECT => return self.export_object(value, depth + 1),
                _ => return Ok(None),
            }
        }))
    }

    fn export_object(&self, object: JSValue, depth: usize) -> Js<Option<Value<'static>>> {
        let raw = self.raw;
        if depth > MAX_DEPTH {
            return Err(raw
                .throw(&format!("the result contains itself, or is nested deeper than {MAX_DEPTH} levels")));
        }
        if let Some(lazy) = Lazy::of(self, object) {
            return lazy.export(depth).map(Some);
        }
        // SAFETY: the context and the values are alive.
        let is_function = |value| unsafe { qjs::JS_IsFunction(raw.0, value) };
        if is_function(object) {
            return Ok(None);
        }
        let to_json = raw.get(object, self.to_json)?;
        let replaced =
            is_function(to_json.value).then(|| raw.call(to_json.value, object, &[])).transpose()?;
        if let Some(replaced) =
            // SAFETY: as above.
            replaced.filter(|new| unsafe { !qjs::JS_IsStrictEqual(raw.0, new.value, object) })
        {
            return self.export(replaced.value, depth);
        }
        // SAFETY: as above.
        if unsafe { !qjs::JS_IsArray(object) } {
            return self.export_fields(object, depth).map(Some);
        }
        let (mut length, mut items) = (0, ArenaVec::new_in(self.arena()));
        // SAFETY: as above.
        check(unsafe { qjs::JS_GetLength(raw.0, object, &mut length) })?;
        for index in 0..length {
            // SAFETY: as above.
            let item = raw.own(unsafe { qjs::JS_GetPropertyInt64(raw.0, object, index) })?;
            items.push(self.export(item.value, depth)?.unwrap_or_default());
        }
        Ok(Some(Value::List(items.into_bump_slice())))
    }

    pub fn export_fields(&self, object: JSValue, depth: usize) -> Js<Value<'static>> {
        let mut fields = ArenaVec::with_capacity_in(8, self.arena());
        self.raw.each_key(object, |atom| {
            let value = self.export(self.raw.get(object, atom)?.value, depth)?;
            fields.extend(self.key(atom)?.zip(value).map(|(key, value)| Field { key, value }));
            Ok(())
        })?;
        Ok(Value::Record(Record::new(fields.into_bump_slice())))
    }
}
