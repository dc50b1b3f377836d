//! The fields of Milvus's messages that we use, under their numbers in its protocol.
//!
//! Its own SDK is for version 3, and brings a protocol compiler and an HTTP client.
//! Requests that differ only in their name share one type here.

use prost::Message;

pub const INT64: i32 = 5;
pub const FLOAT_VECTOR: i32 = 101;
pub const BOUNDED_CONSISTENCY: i32 = 2;
pub const BOOLEAN_EXPRESSION: i32 = 1;
pub const INDEX_FINISHED: i32 = 3;
pub const INDEX_FAILED: i32 = 4;
pub const COMPACTION_EXECUTING: i64 = 1;
/// In `Status::error_code`.
pub const RATE_LIMITED: i32 = 49;

/// Declares messages. A field is `number name: Type = [how prost encodes it]`.
macro_rules! messages {
    ($($name:ident { $($tag:literal $field:ident: $kind:ty = [$($encoding:tt)*]),* $(,)? })*) => {$(
        #[derive(Clone, PartialEq, Message)]
        pub struct $name { $(#[prost($($encoding)*, tag = $tag)] pub $field: $kind),* }
    )*};
}

messages! {
    Nothing {}
    Status { 1 error_code: i32 = [int32], 2 reason: String = [string], 3 code: i32 = [int32] }
    Pair { 1 key: String = [string], 2 value: String = [string] }
    Ids { 1 data: Vec<i64> = [int64, repeated] }
    Floats { 1 data: Vec<f32> = [float, repeated] }

    Field {
        2 name: String = [string],
        3 is_primary_key: bool = [bool],
        5 data_type: i32 = [int32],
        6 type_params: Vec<Pair> = [message, repeated],
    }
    Schema { 1 name: String = [string], 2 description: String = [string], 4 fields: Vec<Field> = [message, repeated] }
    Scalars { 3 longs: Option<Ids> = [message, optional] }
    Vectors { 1 dimension: i64 = [int64], 2 floats: Option<Floats> = [message, optional] }
    Column {
        1 data_type: i32 = [int32],
        2 name: String = [string],
        3 scalars: Option<Scalars> = [message, optional],
        4 vectors: Option<Vectors> = [message, optional],
    }
    Placeholder { 1 tag: String = [string], 2 data_type: i32 = [int32], 3 values: Vec<Vec<u8>> = [bytes = "vec", repeated] }
    Placeholders { 1 all: Vec<Placeholder> = [message, repeated] }

    AboutCollection { 3 name: String = [string] }
    AboutLoading { 2 name: String = [string] }
    Create {
        3 name: String = [string],
        4 schema: Vec<u8> = [bytes = "vec"],
        5 shards: i32 = [int32],
        6 consistency: i32 = [int32],
        7 properties: Vec<Pair> = [message, repeated],
    }
    Insert { 3 name: String = [string], 5 columns: Vec<Column> = [message, repeated], 7 rows: u32 = [uint32] }
    AboutFlush { 1 segments: Vec<i64> = [int64, repeated], 2 timestamp: u64 = [uint64], 4 name: String = [string] }
    CreateIndex { 3 name: String = [string], 4 field: String = [string], 5 params: Vec<Pair> = [message, repeated] }
    Compact { 1 collection_id: i64 = [int64], 4 name: String = [string] }
    AboutCompaction { 1 id: i64 = [int64] }
    Search {
        3 name: String = [string],
        6 placeholders: Vec<u8> = [bytes = "vec"],
        7 expression_type: i32 = [int32],
        9 params: Vec<Pair> = [message, repeated],
        12 queries: i64 = [int64],
        15 use_default_consistency: bool = [bool],
    }

    IndexState {
        3 params: Vec<Pair> = [message, repeated],
        5 indexed_rows: i64 = [int64],
        6 total_rows: i64 = [int64],
        7 state: i32 = [int32],
        8 failure: String = [string],
        9 pending_rows: i64 = [int64],
    }
    FoundIds { 1 ids: Option<Ids> = [message, optional] }
    Found { 5 ids: Option<FoundIds> = [message, optional], 6 counts: Vec<i64> = [int64, repeated] }
    Segments { 2 ids: Option<Ids> = [message, optional] }
    FlushTime { 2 timestamp: u64 = [uint64] }
}

pub trait Reply: Message + Default + 'static {
    fn status(&self) -> Option<&Status>;
}

impl Reply for Status {
    fn status(&self) -> Option<&Status> {
        Some(self)
    }
}

/// Declares messages whose first field is a status.
macro_rules! replies {
    ($($name:ident { $($fields:tt)* })*) => {$(
        messages! { $name { 1 status: Option<Status> = [message, optional], $($fields)* } }

        impl Reply for $name {
            fn status(&self) -> Option<&Status> {
                self.status.as_ref()
            }
        }
    )*};
}

replies! {
    Flag { 2 value: bool = [bool] }
    Number { 2 value: i64 = [int64] }
    Version { 2 value: String = [string] }
    Statistics { 2 pairs: Vec<Pair> = [message, repeated] }
    Described { 3 id: i64 = [int64], 13 properties: Vec<Pair> = [message, repeated] }
    Inserted { 6 count: i64 = [int64] }
    Flushed { 3 segments: Vec<Segments> = [message, repeated], 6 times: Vec<FlushTime> = [message, repeated] }
    Indexes { 2 all: Vec<IndexState> = [message, repeated] }
    Results { 2 found: Option<Found> = [message, optional] }
}

pub fn pairs<const N: usize>(pairs: [(&str, String); N]) -> Vec<Pair> {
    pairs.map(|(key, value)| Pair { key: key.into(), value }).into()
}

pub fn value_of<'a>(pairs: &'a [Pair], key: &str) -> Option<&'a str> {
    pairs.iter().find(|pair| pair.key == key).map(|pair| pair.value.as_str())
}
