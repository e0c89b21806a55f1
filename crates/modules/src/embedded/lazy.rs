//! An object that stands for a record, and fetches a field only when it is asked for.
//!
//! Beside the record it keeps a few members: the values that were assigned, and the lists and records that were
//! read and so may have been changed. For anything more, such as listing or deleting keys, it spills into an ordinary
//! object and passes every operation on to that.

use std::cell::Cell;
use std::ffi::c_int;
use std::ptr;

use rquickjs::qjs::{self, JSAtom, JSClassID, JSContext, JSRuntime, JSValue};
use weir_api::{Field, Record, Value};

use super::bridge::Bridge;
use super::raw::{Held, Js, Raw, Thrown, check, tag};
use crate::restore::Habits;

const MEMBERS: usize = 8;

/// It lives in the runtime's heap, and so counts against the limit.
pub struct Lazy {
    bridge: *const Bridge,
    /// Only while it borrows from a visit.
    source: Cell<Option<Value<'static>>>,
    opened: Cell<Option<Record<'static>>>,
    /// Where it is among the bridge's borrowers.
    place: Cell<usize>,
    /// A copy of the source, once it has outlived a visit.
    packed: Cell<Option<*mut [u8]>>,
    members: [Cell<(JSAtom, JSValue)>; MEMBERS],
    count: Cell<usize>,
    spilled: Cell<Option<JSValue>>,
}

impl Lazy {
    pub fn create(bridge: &Bridge, source: Value<'static>) -> Js<Held> {
        let raw = bridge.raw;
        // SAFETY: the block fits the type, and is the object's until that is finalised.
        unsafe {
            let object = raw.own(qjs::JS_NewObjectClass(raw.0, bridge.class))?;
            let lazy = ptr::NonNull::new(qjs::js_malloc(raw.0, size_of::<Self>() as _)).ok_or(Thrown)?.cast();
            lazy.write(Self {
                bridge,
                source: Cell::new(None),
                opened: Cell::new(None),
                place: Cell::new(0),
                packed: Cell::new(None),
                members: [const { Cell::new((0, qjs::JS_UNDEFINED)) }; MEMBERS],
                count: Cell::new(0),
                spilled: Cell::new(None),
            });
            lazy.as_ref().borrow(source);
            qjs::JS_SetOpaque(object.value, lazy.as_ptr().cast());
            Ok(object)
        }
    }

    /// It lasts as long as the caller's reference to `object`.
    pub fn of<'o>(bridge: &Bridge, object: JSValue) -> Option<&'o Self> {
        // SAFETY: objects of this class hold nothing else.
        unsafe { qjs::JS_GetOpaque(object, bridge.class).cast::<Self>().as_ref() }
    }

    fn bridge(&self) -> &Bridge {
        // SAFETY: the bridge outlives the runtime.
        unsafe { &*self.bridge }
    }

    fn borrow(&self, source: Value<'static>) {
        let mut borrowers = self.bridge().borrowers.borrow_mut();
        self.source.set(Some(source));
        self.place.set(borrowers.len());
        borrowers.push(self);
    }

    /// Lets go of the visit's memory. The caller takes it off the list of borrowers.
    pub fn detach(&self, scratch: &mut Vec<u8>) {
        self.opened.set(None);
        if let (Some(source), None) = (self.source.take(), self.packed.get()) {
            scratch.clear();
            weir_api::encode(source, scratch);
            // SAFETY: the new block has room for the bytes.
            unsafe {
                let block = qjs::js_malloc(self.bridge().raw.0, scratch.len() as _).cast::<u8>();
                assert!(!block.is_null(), "the machine is out of memory");
                block.copy_from_nonoverlapping(scratch.as_ptr(), scratch.len());
                self.packed.set(Some(ptr::slice_from_raw_parts_mut(block, scratch.len())));
            }
        }
    }

    fn source(&self) -> Value<'static> {
        self.source.get().unwrap_or_else(|| {
            let (arena, packed) = (self.bridge().arena(), self.packed.get().expect("it was detached"));
            // SAFETY: the block is this object's.
            let copy = arena.alloc_slice_copy(unsafe { &*packed });
            let source = weir_api::decode(&mut &*copy, arena).expect("it was packed here");
            self.borrow(source);
            source
        })
    }

    fn record(&self) -> Record<'static> {
        let open = || self.source().to_record(self.bridge().arena()).expect("it was made of a record");
        let record = self.opened.get().unwrap_or_else(open);
        self.opened.set(Some(record));
        record
    }

    fn members(&self) -> &[Cell<(JSAtom, JSValue)>] {
        &self.members[..self.count.get()]
    }

    fn member(&self, atom: JSAtom) -> Option<&Cell<(JSAtom, JSValue)>> {
        self.members().iter().find(|member| member.get().0 == atom)
    }

    fn field(&self, atom: JSAtom) -> Js<Option<Value<'static>>> {
        Ok(self.bridge().key(atom)?.and_then(|key| self.record().get(key)))
    }

    fn keep(&self, atom: JSAtom, value: Held) -> Js<()> {
        let raw = self.bridge().raw;
        if let Some(member) = self.member(atom) {
            return raw.own(member.replace((atom, value.into_value())).1).map(drop);
        }
        let Some(free) = self.members.get(self.count.get()) else {
            return raw.define(self.spill()?, atom, value);
        };
        // SAFETY: the atom is alive.
        free.set((unsafe { qjs::JS_DupAtom(raw.0, atom) }, value.into_value()));
        self.count.update(|count| count + 1);
        Ok(())
    }

    fn get(&self, atom: JSAtom) -> Js<Option<Held>> {
        let bridge = self.bridge();
        if let Some(member) = self.member(atom) {
            return Ok(Some(bridge.raw.share(member.get().1)));
        }
        let Some(field) = self.field(atom)? else { return Ok(None) };
        let value = bridge.import(field)?;
        if tag(value.value) == qjs::JS_TAG_OBJECT {
            self.keep(atom, bridge.raw.share(value.value))?;
        }
        Ok(Some(value))
    }

    fn spill(&self) -> Js<JSValue> {
        if let Some(spilled) = self.spilled.get() {
            return Ok(spilled);
        }
        let (bridge, raw) = (self.bridge(), self.bridge().raw);
        // SAFETY: the context is alive.
        let object = raw.own(unsafe { qjs::JS_NewObjectProto(raw.0, qjs::JS_NULL) })?;
        for Field { key, value } in self.record().fields() {
            raw.with_atom(key.name(), |atom| raw.define(object.value, atom, bridge.import(value)?))?;
        }
        for (atom, value) in self.members().iter().map(Cell::get) {
            raw.define(object.value, atom, raw.share(value))?;
        }
        // SAFETY: as above.
        self.free_members(unsafe { qjs::JS_GetRuntime(raw.0) });
        self.spilled.set(Some(object.value));
        Ok(object.into_value())
    }

    fn free_members(&self, runtime: *mut JSRuntime) {
        for (atom, value) in self.members[..self.count.take()].iter().map(Cell::get) {
            // SAFETY: the references were this object's.
            unsafe {
                qjs::JS_FreeAtomRT(runtime, atom);
                qjs::JS_FreeValueRT(runtime, value);
            }
        }
    }

    /// The source, with the changes that have been made to the object.
    pub fn export(&self, depth: usize) -> Js<Value<'static>> {
        let (bridge, source) = (self.bridge(), self.source());
        let arena = bridge.arena();
        let mut edited = None;
        // A getter or `toJSON` may change the object meanwhile, so nothing of it is borrowed.
        for member in (0..MEMBERS).map_while(|index| self.members().get(index)) {
            let (key, held) = (bridge.key(member.get().0)?, bridge.raw.share(member.get().1));
            let Some(key) = key else { continue };
            let (record, value) = (self.record(), bridge.export(held.value, depth)?);
            let value = match (record.get(key), value) {
                (None, None) => continue,
                (Some(old), Some(new)) => match Habits::Script.changes(old, new, arena) {
                    None => continue,
                    changed => changed,
                },
                (_, value) => value,
            };
            let fields = edited.get_or_insert_with(|| record.to_vec(self.count.get(), arena));
            match (fields.iter().rposition(|field| field.key == key), value) {
                (Some(place), Some(value)) => fields[place].value = value,
                (None, Some(value)) => fields.push(Field { key, value }),
                (_, None) => fields.retain(|field| field.key != key),
            }
        }
        if let Some(spilled) = self.spilled.get() {
            let whole = bridge.export_fields(spilled, depth)?;
            return Ok(Habits::Script.changes(Value::Record(self.record()), whole, arena).unwrap_or(source));
        }
        Ok(edited.map_or(source, |fields| Value::Record(Record::new(fields.into_bump_slice()))))
    }
}

/// Adds the class to a context. Its objects have the prototype of any other.
pub fn register(raw: Raw) -> Js<JSClassID> {
    static METHODS: qjs::JSClassExoticMethods = qjs::JSClassExoticMethods {
        get_own_property: Some(get_own_property),
        get_own_property_names: Some(get_own_property_names),
        delete_property: Some(delete_property),
        define_own_property: Some(define_own_property),
        has_property: None,
        get_property: None,
        set_property: None,
    };
    let definition = qjs::JSClassDef {
        class_name: c"Object".as_ptr(),
        finalizer: Some(finalize),
        gc_mark: Some(mark),
        call: None,
        exotic: ptr::from_ref(&METHODS).cast_mut(),
    };
    // SAFETY: the context is alive, and the methods are only read.
    unsafe {
        let runtime = qjs::JS_GetRuntime(raw.0);
        let class = qjs::JS_NewClassID(runtime, &mut 0);
        check(qjs::JS_NewClass(runtime, class, &definition))?;
        let plain = raw.own(qjs::JS_NewObject(raw.0))?;
        qjs::JS_SetClassProto(raw.0, class, qjs::JS_GetPrototype(raw.0, plain.value));
        Ok(class)
    }
}

/// For the class's own methods. An object whose making has failed holds nothing, and is only finalised.
fn inside<'o>(object: JSValue) -> Option<&'o Lazy> {
    // SAFETY: the engine calls these methods only for objects of the class, and keeps them alive meanwhile.
    unsafe { qjs::JS_GetAnyOpaque(object, &mut 0).cast::<Lazy>().as_ref() }
}

fn method(object: JSValue, work: impl FnOnce(&Lazy) -> Js<c_int>) -> c_int {
    inside(object).map_or(0, |lazy| work(lazy).unwrap_or(-1))
}

unsafe extern "C" fn get_own_property(
    context: *mut JSContext,
    descriptor: *mut qjs::JSPropertyDescriptor,
    object: JSValue,
    atom: JSAtom,
) -> c_int {
    // SAFETY: the engine gives live values, and a descriptor to fill or none.
    method(object, |lazy| unsafe {
        if let Some(spilled) = lazy.spilled.get() {
            return Ok(qjs::JS_GetOwnProperty(context, descriptor, spilled, atom));
        }
        if descriptor.is_null() {
            return Ok((lazy.member(atom).is_some() || lazy.field(atom)?.is_some()).into());
        }
        let Some(value) = lazy.get(atom)? else { return Ok(0) };
        let (getter, setter) = (qjs::JS_UNDEFINED, qjs::JS_UNDEFINED);
        descriptor.write(qjs::JSPropertyDescriptor {
            flags: qjs::JS_PROP_C_W_E as _,
            value: value.into_value(),
            getter,
            setter,
        });
        Ok(1)
    })
}

unsafe extern "C" fn get_own_property_names(
    context: *mut JSContext,
    table: *mut *mut qjs::JSPropertyEnum,
    length: *mut u32,
    object: JSValue,
) -> c_int {
    let flags = (qjs::JS_GPN_STRING_MASK | qjs::JS_GPN_SYMBOL_MASK) as _;
    method(object, |lazy| {
        // SAFETY: the engine gives live values, and takes the table over.
        Ok(unsafe { qjs::JS_GetOwnPropertyNames(context, table, length, lazy.spill()?, flags) })
    })
}

unsafe extern "C" fn delete_property(context: *mut JSContext, object: JSValue, atom: JSAtom) -> c_int {
    // SAFETY: the engine gives live values.
    method(object, |lazy| Ok(unsafe { qjs::JS_DeleteProperty(context, lazy.spill()?, atom, 0) }))
}

unsafe extern "C" fn define_own_property(
    context: *mut JSContext,
    object: JSValue,
    atom: JSAtom,
    value: JSValue,
    getter: JSValue,
    setter: JSValue,
    flags: c_int,
) -> c_int {
    const ADDS: u32 =
        qjs::JS_PROP_C_W_E | qjs::JS_PROP_C_W_E << qjs::JS_PROP_HAS_SHIFT | qjs::JS_PROP_HAS_VALUE;
    let asked = flags as u32 & (ADDS | qjs::JS_PROP_HAS_GET | qjs::JS_PROP_HAS_SET);
    // SAFETY: the engine gives live values.
    method(object, |lazy| unsafe {
        let exists = || check(get_own_property(context, ptr::null_mut(), object, atom));
        if !check(qjs::JS_IsExtensible(context, object))? {
            check(qjs::JS_PreventExtensions(context, lazy.spill()?))?;
        }
        if lazy.spilled.get().is_none() && (asked == ADDS || (asked == qjs::JS_PROP_HAS_VALUE && exists()?)) {
            return lazy.keep(atom, Raw(context).share(value)).map(|()| 1);
        }
        Ok(qjs::JS_DefineProperty(context, lazy.spill()?, atom, value, getter, setter, flags))
    })
}

unsafe extern "C" fn mark(runtime: *mut JSRuntime, object: JSValue, marker: qjs::JS_MarkFunc) {
    let Some(lazy) = inside(object) else { return };
    for value in lazy.members().iter().map(|member| member.get().1).chain(lazy.spilled.get()) {
        // SAFETY: the object has a reference to it.
        unsafe { qjs::JS_MarkValue(runtime, value, marker) };
    }
}

unsafe extern "C" fn finalize(runtime: *mut JSRuntime, object: JSValue) {
    let Some(lazy) = inside(object) else { return };
    // SAFETY: the borrowers are alive, and all that is freed is this object's.
    unsafe {
        if lazy.source.get().is_some() {
            let mut borrowers = lazy.bridge().borrowers.borrow_mut();
            borrowers.swap_remove(lazy.place.get());
            borrowers.get(lazy.place.get()).inspect(|moved| (***moved).place.set(lazy.place.get()));
        }
        lazy.free_members(runtime);
        lazy.spilled.get().inspect(|spilled| qjs::JS_FreeValueRT(runtime, *spilled));
        lazy.packed.get().inspect(|packed| qjs::js_free_rt(runtime, packed.cast()));
        qjs::js_free_rt(runtime, qjs::JS_GetAnyOpaque(object, &mut 0));
    }
}
