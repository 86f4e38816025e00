//! Results for C: structs whose pointers refer to an arena that one `ak_free` releases.

use std::any::Any;
use std::ffi::{c_char, c_void};
use std::ptr;

use crate::client::Json;

/// Converts a result to its C representation.
pub trait View: Send + 'static {
    type C: 'static;
    fn into_view(self, arena: &mut Arena) -> Self::C;
}

/// Owns the memory that a view points to.
#[derive(Default)]
pub struct Arena {
    texts: Vec<Vec<u8>>,
    lists: Vec<Box<dyn Any>>,
}

impl Arena {
    pub fn add_string(&mut self, text: impl Into<String>) -> *const c_char {
        self.add_bytes(text.into().into_bytes())
    }

    /// Appends a NUL.
    pub fn add_bytes(&mut self, mut bytes: Vec<u8>) -> *const c_char {
        bytes.push(0);
        self.texts.push_mut(bytes).as_ptr().cast()
    }

    /// Stores the address of `header` directly before the text, for [`read_string_header`].
    pub fn add_string_with_header<H: 'static>(&mut self, text: &str, header: H) -> *const c_char {
        let address = self.add_array(vec![header]).expose_provenance().to_ne_bytes();
        self.add_array([&address, text.as_bytes(), &[0]].concat()).wrapping_add(address.len()).cast()
    }

    pub fn add_optional_string(&mut self, text: Option<impl Into<String>>) -> *const c_char {
        text.map_or(ptr::null(), |text| self.add_string(text))
    }

    pub fn add_array<T: 'static>(&mut self, items: Vec<T>) -> *const T {
        let start = items.as_ptr();
        self.lists.push(Box::new(items));
        start
    }

    pub fn add_views<T: View>(&mut self, items: Vec<T>) -> *const T::C {
        let views = items.into_iter().map(|item| item.into_view(self)).collect();
        self.add_array(views)
    }

    pub fn add_strings(&mut self, texts: Vec<String>) -> ak_strings {
        let items: Vec<_> = texts.into_iter().map(|text| self.add_string(text)).collect();
        ak_strings { count: items.len(), items: self.add_array(items) }
    }
}

/// # Safety
/// `text` came from [`Arena::add_string_with_header`] with this `H`, and its arena is alive.
pub unsafe fn read_string_header<H>(text: *const c_char) -> *const H {
    // SAFETY: the address precedes the text in one allocation.
    ptr::with_exposed_provenance(unsafe { text.cast::<usize>().sub(1).read_unaligned() })
}

/// A list of strings.
#[repr(C)]
pub struct ak_strings {
    count: usize,
    items: *const *const c_char,
}

/// JSON text.
#[repr(C)]
pub struct ak_json {
    text: *const c_char,
    len: usize,
}

impl View for String {
    type C = ak_json;

    fn into_view(self, arena: &mut Arena) -> ak_json {
        ak_json { len: self.len(), text: arena.add_string(self) }
    }
}

pub fn into_json_text(json: Json) -> String {
    Box::<str>::from(json).into()
}

/// The destructor is stored directly before the view, so `ak_free` needs no type.
#[repr(C)]
struct Owned<C> {
    destroy: Destroy,
    view: C,
    arena: Arena,
}

#[repr(C, align(16))]
struct Destroy(unsafe fn(*mut Destroy));

pub fn into_raw_result<T: View>(value: T) -> *mut T::C {
    unsafe fn destroy<C>(start: *mut Destroy) {
        // SAFETY: `start` is the box that `into_raw_result` made for this `C`.
        drop(unsafe { Box::from_raw(start.cast::<Owned<C>>()) });
    }
    const { assert!(std::mem::offset_of!(Owned<T::C>, view) == size_of::<Destroy>()) };
    let mut arena = Arena::default();
    let view = value.into_view(&mut arena);
    let owned = Box::into_raw(Box::new(Owned { destroy: Destroy(destroy::<T::C>), view, arena }));
    owned.cast::<Destroy>().wrapping_add(1).cast()
}

/// Frees a result and all that it points to. NULL is allowed.
///
/// Ownership: takes `result`. Threads: any. Errors: none.
///
/// # Safety
/// `result` is NULL, or came from an `out` parameter of this library and has not been freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ak_free(result: *mut c_void) {
    if !result.is_null() {
        let start = result.cast::<Destroy>().wrapping_sub(1);
        // SAFETY: `into_raw_result` put the matching function there.
        unsafe { ((*start).0)(start) };
    }
}
