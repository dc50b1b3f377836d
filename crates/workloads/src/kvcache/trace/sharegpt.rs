//! ShareGPT's conversations, in one array or one on each line.

use super::text::{RecordLength, Text, plain};
use super::{Row, Skip};
use feedbench_core::{Error, Result};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

/// The reference's estimate where it has no tokenizer, and its caps.
const CHARACTERS_PER_TOKEN: usize = 4;
const MOST_CONTEXT_TOKENS: usize = 16_384;
const MOST_OUTPUT_TOKENS: usize = 2048;

fn field<'a>(value: &'a Value, names: &[&str]) -> Option<&'a Value> {
    let mut fields = value.as_object()?.iter();
    fields.find(|(name, _)| names.contains(&plain(name).as_str())).map(|(_, value)| value)
}

/// Of a text, or of a list of parts.
fn characters(content: &Value) -> Option<usize> {
    match content {
        Value::String(text) => Some(text.chars().count()),
        Value::Array(parts) => parts.iter().filter_map(characters).reduce(|a, b| a + b),
        part => characters(field(part, &["text"])?),
    }
}

/// Each reply to a prompt, or why it is of no use.
fn turns(conversation: &Value) -> Vec<Result<Row, &'static str>> {
    let messages = field(conversation, &["conversations", "conversation", "messages"]);
    let Some(messages) = messages.and_then(Value::as_array) else {
        return vec![Err("it has no list 'conversations'")];
    };
    let mut turns = Vec::new();
    let mut prompt = None;
    for message in messages {
        let length = field(message, &["value", "content"]).and_then(characters);
        let tokens = length.map(|length| (length / CHARACTERS_PER_TOKEN).max(1));
        match field(message, &["from", "role"]).and_then(Value::as_str).map(plain).as_deref() {
            Some("human" | "user") => prompt = Some(tokens),
            Some("gpt" | "assistant" | "chatgpt" | "bing" | "bard") => {
                turns.push(match (prompt.take(), tokens) {
                    (Some(Some(context)), Some(output)) => Ok(Row {
                        context_tokens: context.min(MOST_CONTEXT_TOKENS) as u32,
                        output_tokens: output.min(MOST_OUTPUT_TOKENS) as u32,
                        starts_conversation: Some(!turns.iter().any(Result::is_ok)),
                        ..Row::default()
                    }),
                    (None, _) => Err("a reply has no 'human' message before it"),
                    _ => Err("a message has no text"),
                })
            }
            Some(_) => {}
            None => turns.push(Err("a message does not say whom it is 'from'")),
        }
    }
    if turns.is_empty() { vec![Err("it has no reply from 'gpt'")] } else { turns }
}

/// Takes one conversation at a time out of the stream.
struct Collector<'a, Each> {
    kept: &'a mut Vec<Vec<Row>>,
    most: usize,
    seen: u64,
    length: RecordLength,
    each: Each,
    /// Set when it ends the reading on purpose.
    outcome: Option<Result<()>>,
}

impl<Each: FnMut(Result<Row, Skip>) -> Result<()>> Collector<'_, Each> {
    fn collect<E: de::Error>(&mut self, conversation: &Value) -> Result<(), E> {
        self.length.reset();
        self.seen += 1;
        let turns = turns(conversation);
        let number = self.seen;
        let noted = turns.iter().try_for_each(|turn| {
            (self.each)(turn.map_err(|why| format!("conversation {number}: {why}")))
        });
        let rows: Vec<Row> = turns.into_iter().flatten().collect();
        self.kept.extend((!rows.is_empty()).then_some(rows));
        if noted.is_ok() && self.kept.len() < self.most {
            return Ok(());
        }
        self.outcome = Some(noted);
        Err(E::custom("stopped"))
    }
}

impl<'de, Each: FnMut(Result<Row, Skip>) -> Result<()>> Visitor<'de> for &mut Collector<'_, Each> {
    type Value = ();

    fn expecting(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("a conversation, or a list of them")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while let Some(conversation) = list.next_element()? {
            self.collect(&conversation)?;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<(), A::Error> {
        self.collect(&Value::deserialize(MapAccessDeserializer::new(fields))?)
    }
}

/// Adds to `kept` until it holds `most` conversations.
pub fn read(
    text: Text,
    most: u64,
    kept: &mut Vec<Vec<Row>>,
    each: impl FnMut(Result<Row, Skip>) -> Result<()>,
) -> Result<()> {
    let most = most as usize;
    let length = text.length;
    let mut collector = Collector { kept, most, seen: 0, length, each, outcome: None };
    let mut json = serde_json::Deserializer::from_reader(text.stream);
    while collector.kept.len() < most && json.end().is_err() {
        if let Err(error) = json.deserialize_any(&mut collector) {
            return collector
                .outcome
                .unwrap_or_else(|| Err(Error::input(format!("not valid JSON: {error}"))));
        }
    }
    Ok(())
}
