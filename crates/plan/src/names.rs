//! Values that users choose by name.

use feedbench_core::{Result, suggest};

/// The value that stands under a name, whatever its case, and with `_` or `-`.
pub fn choose<T: Copy>(what: &str, typed: &str, choices: &[(&str, T)]) -> Result<T> {
    let plain = |text: &str| text.trim().replace('_', "-").to_lowercase();
    let found = choices.iter().find(|(name, _)| plain(name) == plain(typed));
    found.map(|(_, value)| *value).ok_or_else(|| {
        suggest::unknown(what, typed, &choices.iter().map(|(name, _)| *name).collect::<Vec<_>>())
    })
}

/// An enum that is typed, shown and stored by these names. One after a `|` can only be typed.
#[macro_export]
macro_rules! named {
    ($what:literal, $(#[$about:meta])* $kind:ident {
        $($(#[$note:meta])* $value:ident = $name:literal $(| $alias:literal)*,)*
    }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        $(#[$about])*
        pub enum $kind { $($(#[$note])* #[serde(rename = $name)] $value,)* }

        impl $kind {
            pub fn name(self) -> &'static str {
                match self { $(Self::$value => $name,)* }
            }
        }

        impl std::fmt::Display for $kind {
            fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                out.write_str(self.name())
            }
        }

        impl std::str::FromStr for $kind {
            type Err = feedbench_core::Error;

            fn from_str(text: &str) -> feedbench_core::Result<Self> {
                let choices = [$(($name, Self::$value), $(($alias, Self::$value),)*)*];
                $crate::names::choose($what, text, &choices)
            }
        }
    };
}
pub use named;
