//! QuickJS's values with no wrapper but one that frees them. Events cross here, so nothing is spent on more.

use std::ffi::CString;
use std::ptr;

use rquickjs::qjs::{self, JSAtom, JSContext, JSValue};
use weir_api::Arena;

/// An exception is pending in the context.
pub struct Thrown;

pub type Js<T> = Result<T, Thrown>;

/// A context that is alive, and in use by this thread alone. Every value and atom that its methods take is its own.
#[derive(Clone, Copy)]
pub struct Raw(pub *mut JSContext);

/// One reference to a value. It is dropped before its context.
pub struct Held {
    raw: Raw,
    pub value: JSValue,
}

pub fn tag(value: JSValue) -> i32 {
    // SAFETY: it only reads the tag.
    unsafe { qjs::JS_VALUE_GET_NORM_TAG(value) }
}

impl Held {
    pub fn into_value(self) -> JSValue {
        std::mem::ManuallyDrop::new(self).value
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        // SAFETY: this reference is ours, and its context outlives it.
        unsafe { qjs::JS_FreeValue(self.raw.0, self.value) }
    }
}

pub fn check(status: i32) -> Js<bool> {
    if status < 0 { Err(Thrown) } else { Ok(status > 0) }
}

impl Raw {
    /// Takes over a reference that a call has returned.
    pub fn own(self, value: JSValue) -> Js<Held> {
        if tag(value) == qjs::JS_TAG_EXCEPTION { Err(Thrown) } else { Ok(Held { raw: self, value }) }
    }

    pub fn share(self, value: JSValue) -> Held {
        // SAFETY: see the type.
        Held { raw: self, value: unsafe { qjs::JS_DupValue(self.0, value) } }
    }

    pub fn throw(self, message: &str) -> Thrown {
        let message = CString::new(message).unwrap_or_default();
        // SAFETY: see the type. The format takes one C string.
        unsafe { qjs::JS_ThrowTypeError(self.0, c"%s".as_ptr(), message.as_ptr()) };
        Thrown
    }

    pub fn catch(self) -> Held {
        // SAFETY: see the type.
        Held { raw: self, value: unsafe { qjs::JS_GetException(self.0) } }
    }

    pub fn number(self, number: f64) -> Js<Held> {
        // SAFETY: see the type.
        self.own(unsafe { qjs::JS_NewNumber(self.0, number) })
    }

    pub fn string(self, text: &str) -> Js<Held> {
        // SAFETY: see the type. It copies that many bytes.
        self.own(unsafe { qjs::JS_NewStringLen(self.0, text.as_ptr().cast(), text.len() as _) })
    }

    /// Any value as a string.
    pub fn text(self, value: JSValue, arena: &Arena) -> Js<&str> {
        let mut length = 0;
        // SAFETY: see the type. The bytes are copied before they are freed.
        unsafe {
            let start = qjs::JS_ToCStringLen2(self.0, &mut length, value, false);
            if start.is_null() {
                return Err(Thrown);
            }
            let text = crate::runner::text(std::slice::from_raw_parts(start.cast(), length as usize), arena);
            qjs::JS_FreeCString(self.0, start);
            Ok(text)
        }
    }

    /// Lends the atom of a name.
    pub fn with_atom<T>(self, name: &str, work: impl FnOnce(JSAtom) -> Js<T>) -> Js<T> {
        // SAFETY: see the type. The quick way would take other bytes for Latin-1.
        let atom = unsafe {
            match name.is_ascii() && !name.is_empty() {
                true => qjs::JS_NewAtomLen(self.0, name.as_ptr().cast(), name.len() as _),
                false => qjs::JS_ValueToAtom(self.0, self.string(name)?.value),
            }
        };
        if atom == qjs::JS_ATOM_NULL {
            return Err(Thrown);
        }
        let outcome = work(atom);
        // SAFETY: the reference is ours.
        unsafe { qjs::JS_FreeAtom(self.0, atom) };
        outcome
    }

    pub fn get(self, object: JSValue, atom: JSAtom) -> Js<Held> {
        // SAFETY: see the type.
        self.own(unsafe { qjs::JS_GetProperty(self.0, object, atom) })
    }

    pub fn member(self, object: JSValue, name: &str) -> Js<Held> {
        self.with_atom(name, |atom| self.get(object, atom))
    }

    /// Adds an ordinary property, whatever setters the prototype has.
    pub fn define(self, object: JSValue, atom: JSAtom, value: Held) -> Js<()> {
        // SAFETY: see the type. The call takes the reference.
        let status = unsafe {
            qjs::JS_DefinePropertyValue(self.0, object, atom, value.into_value(), qjs::JS_PROP_C_W_E as _)
        };
        check(status).map(drop)
    }

    pub fn call(self, function: JSValue, this: JSValue, arguments: &[JSValue]) -> Js<Held> {
        // SAFETY: see the type. The arguments are only read.
        self.own(unsafe {
            qjs::JS_Call(self.0, function, this, arguments.len() as _, arguments.as_ptr().cast_mut())
        })
    }

    pub fn invoke(self, object: JSValue, method: &str, arguments: &[JSValue]) -> Js<Held> {
        self.call(self.member(object, method)?.value, object, arguments)
    }

    /// Visits the enumerable keys that are strings.
    pub fn each_key(self, object: JSValue, mut visit: impl FnMut(JSAtom) -> Js<()>) -> Js<()> {
        let (mut table, mut length) = (ptr::null_mut(), 0);
        let flags = qjs::JS_GPN_STRING_MASK | qjs::JS_GPN_ENUM_ONLY;
        // SAFETY: see the type. The table has that many entries until it is freed.
        unsafe {
            check(qjs::JS_GetOwnPropertyNames(self.0, &mut table, &mut length, object, flags as _))?;
            let outcome = (0..length as usize).try_for_each(|index| visit((*table.add(index)).atom));
            qjs::JS_FreePropertyEnum(self.0, table, length);
            outcome
        }
    }

    /// Runs one of the jobs that promises have queued. Returns whether there was one.
    pub fn run_job(self) -> Js<bool> {
        // SAFETY: see the type.
        check(unsafe { qjs::JS_ExecutePendingJob(qjs::JS_GetRuntime(self.0), &mut ptr::null_mut()) })
    }

    pub fn has_jobs(self) -> bool {
        // SAFETY: see the type.
        unsafe { qjs::JS_IsJobPending(qjs::JS_GetRuntime(self.0)) }
    }

    /// What a value has come to: itself, or a promise's result. `None` while that is pending.
    pub fn outcome(self, held: &Held) -> Js<Option<Held>> {
        // SAFETY: see the type. A throw takes the reference.
        unsafe {
            let result = || qjs::JS_PromiseResult(self.0, held.value);
            match qjs::JS_PromiseState(self.0, held.value) {
                qjs::JSPromiseStateEnum_JS_PROMISE_PENDING => Ok(None),
                qjs::JSPromiseStateEnum_JS_PROMISE_FULFILLED => self.own(result()).map(Some),
                qjs::JSPromiseStateEnum_JS_PROMISE_REJECTED => {
                    self.own(qjs::JS_Throw(self.0, result())).map(Some)
                }
                _ => Ok(Some(self.share(held.value))),
            }
        }
    }
}
