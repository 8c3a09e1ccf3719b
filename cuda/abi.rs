//! `arguments.rs` as Rust.

use cudarc::driver::DeviceRepr;
use std::marker::PhantomData;

/// An address on the device, null by default.
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct Pointer<T>(u64, PhantomData<T>);

impl<T> Pointer<T> {
    pub fn new(address: u64) -> Self {
        Self(address, PhantomData)
    }

    /// Returns this address, and moves past `count` elements.
    pub fn take(&mut self, count: usize) -> Self {
        let next = Self::new(self.0 + (count * size_of::<T>()) as u64);
        std::mem::replace(self, next)
    }

    /// The address as a library takes it. The host cannot follow it.
    pub fn raw(self) -> *mut T {
        std::ptr::without_provenance_mut(self.0 as usize)
    }

    pub fn cast<U>(self) -> Pointer<U> {
        Pointer::new(self.0)
    }
}

type Array<T, const N: usize> = [T; N];

macro_rules! constants {
    ($($(#[$doc:meta])* $name:ident = $value:literal;)*) => {
        $($(#[$doc])* pub const $name: usize = $value;)*
    };
}

macro_rules! structs {
    ($($(#[$doc:meta])* struct $name:ident {
        $($(#[$field_doc:meta])* $field:ident: $type:ty,)*
    })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default)]
        #[repr(C)]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $type,)*
        }

        // SAFETY: the struct is plain numbers in C's layout, and the kernels' copy is printed from it.
        unsafe impl DeviceRepr for $name {}
    )*};
}

include!("arguments.rs");
