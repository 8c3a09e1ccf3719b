//! `cuda/arguments.rs` as a C++ header. `kernels/common.cuh` gives its type names their meaning.

macro_rules! constants {
    ($($(#[$doc:meta])* $name:ident = $value:literal;)*) => {
        const CONSTANTS: &str =
            concat!($("constexpr int ", stringify!($name), " = ", $value, ";\n"),*);
    };
}

macro_rules! structs {
    ($($(#[$doc:meta])* struct $name:ident {
        $($(#[$field_doc:meta])* $field:ident: $type:ty,)*
    })*) => {
        const STRUCTS: &str = concat!($(
            "\nstruct ", stringify!($name), " {\n",
            $("  ", stringify!($type), " ", stringify!($field), ";\n",)*
            "};\n"
        ),*);
    };
}

include!("../arguments.rs");

/// The text of `arguments.cuh`.
pub fn text() -> String {
    format!("#pragma once\n{CONSTANTS}{STRUCTS}")
}
