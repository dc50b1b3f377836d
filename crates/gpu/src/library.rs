//! Tables of C functions from a library that is loaded at run time.

/// Declares a struct of function pointers, each named as its symbol, and its `load`.
/// The user of this macro vouches for the signatures.
macro_rules! functions {
    ($table:ident in $file:literal, part of $package:literal {
        $($name:ident($($argument:ty),*) $(-> $result:ty)?;)*
    }) => {
        #[allow(non_snake_case)]
        struct $table {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl $table {
            fn load() -> feedbench_core::Result<Self> {
                let missing = |error: libloading::Error| {
                    feedbench_core::Error::input(format!(
                        "cannot load {}, which is part of {}: {error}", $file, $package
                    ))
                };
                // SAFETY: NVIDIA's libraries may be loaded at any time, from any thread.
                let library = unsafe { libloading::Library::new($file) }.map_err(missing)?;
                let library: &'static _ = Box::leak(Box::new(library));
                Ok(Self {
                    // SAFETY: the signature is the header's, and the library is never unloaded.
                    $($name: *unsafe { library.get(stringify!($name).as_bytes()) }.map_err(missing)?,)*
                })
            }
        }
    };
}

pub(crate) use functions;
