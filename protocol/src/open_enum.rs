//! Enums that later releases may extend, and that our own crates still match exhaustively.

/// Declares a `#[non_exhaustive]` enum and its twin for [`crate::known`], which borrows the same fields.
/// A twin of variants that have fields is named with `<'a>`.
macro_rules! open_enum {
    (
        $(#[$meta:meta])*
        pub enum $name:ident, known as $twin:ident $(<$lifetime:lifetime>)? {$(
            $(#[$variant_meta:meta])*
            $variant:ident $(($inner:ty))? $({$($(#[$field_meta:meta])* $field:ident: $kind:ty,)*})?,
        )*}
    ) => {
        $(#[$meta])*
        #[non_exhaustive]
        pub enum $name {$(
            $(#[$variant_meta])* $variant $(($inner))? $({$($(#[$field_meta])* $field: $kind,)*})?,
        )*}

        #[doc(hidden)]
        #[derive(Clone, Copy)]
        pub enum $twin $(<$lifetime>)? {$($variant $((&'a $inner))? $({$($field: &'a $kind,)*})?,)*}

        impl $name {
            #[doc(hidden)]
            pub fn known $(<$lifetime>)? (&$($lifetime)? self) -> $twin $(<$lifetime>)? {
                match self {$(
                    Self::$variant $((open_enum!(@for $inner, inner)))? $({$($field,)*})? => {
                        $twin::$variant $((open_enum!(@for $inner, inner)))? $({$($field,)*})?
                    }
                )*}
            }
        }
    };
    // A repetition must mention something that repeats.
    (@for $_:ty, $binding:ident) => { $binding };
}

/// An `open_enum!` of kinds whose fields all have defaults, with a list of those kinds that cannot miss one.
macro_rules! listed_enum {
    (@list
        $(#[$meta:meta])*
        pub enum $name:ident, known as $twin:ty {$(
            $(#[$variant_meta:meta])* $variant:ident {$($(#[$field_meta:meta])* $field:ident: $kind:ty,)*},
        )*}
    ) => {
        impl $name {
            /// One value of each kind, in the order of declaration. Its fields are zero or empty.
            #[doc(hidden)]
            pub fn of_each_kind() -> Vec<Self> {
                vec![$(Self::$variant {$($field: Default::default(),)*},)*]
            }
        }
    };
    ($($declaration:tt)*) => {
        open_enum! { $($declaration)* }
        listed_enum! { @list $($declaration)* }
    };
}
