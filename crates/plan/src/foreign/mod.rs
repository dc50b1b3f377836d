//! Other tools' syntax, put into feedbench's own words before anything else sees it.

pub mod dlio;
pub mod mlpstorage;
pub mod ome;
pub mod system_description;
