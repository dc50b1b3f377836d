//! The metrics of `device`.

pub use feedbench_core::metric::*;

feedbench_core::metrics! {
    "`device`" {
        HUGE_PAGES = "huge_pages", Number, Neither, "The number of huge pages in the host's pool.";
        HUGE_PAGES_FREE = "huge_pages_free", Number, Neither, "The number of huge pages in the pool that are not in use.";
        HUGE_PAGE_BYTES = "huge_page_bytes", Bytes, Neither, "The size of one huge page.";
    }
}
