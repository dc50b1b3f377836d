use crate::{cases, grouped, saved};
use feedbench_fuzz::traces::read;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::json;

/// A gap in quarters of a second, and the tokens of context and output.
fn requests() -> impl Strategy<Value = Vec<(u32, u32, u32)>> {
    vec((0..4000u32, 1..20_000u32, 0..3000u32), 1..8)
}

fn table(requests: &[(u32, u32, u32)], order: &[usize], separator: &str, mark: &str) -> String {
    let line = |fields: [String; 4]| {
        order.iter().map(|&column| &*fields[column]).collect::<Vec<_>>().join(separator) + "\n"
    };
    let count = |count: u32| match mark {
        "" => count.to_string(),
        _ => format!("\"{}\"", grouped(count.into(), mark)),
    };
    let mut text =
        line(["Timestamp", "Request tokens", "Response tokens", "Model"].map(Into::into));
    let mut time = 0.0;
    for &(quarters, context, output) in requests {
        time += f64::from(quarters) / 4.0;
        text += &line([time.to_string(), count(context), count(output), "é-4".into()]);
    }
    text
}

fn due(requests: &[(u32, u32, u32)]) -> Vec<(f64, u32, u32)> {
    let mut due: Vec<_> = requests.iter().map(|&(a, b, c)| (f64::from(a) / 4.0, b, c)).collect();
    due[0].0 = 0.0;
    due
}

/// Prompts and replies.
fn conversations() -> impl Strategy<Value = Vec<Vec<[String; 2]>>> {
    let text = || "[a-du\"\\\\\n é😀]{0,30}";
    vec(vec([text(), text()], 1..3), 1..4)
}

fn conversation(turns: &[[String; 2]]) -> String {
    let messages = turns.iter().flat_map(|[prompt, reply]| {
        [json!({"from": "human", "value": prompt}), json!({"from": "gpt", "value": reply})]
    });
    json!({ "conversations": messages.collect::<Vec<_>>() }).to_string()
}

proptest! {
    #![proptest_config(cases(200))]

    #[test]
    fn a_table_reads_the_same_however_it_was_saved(
        requests in requests(), order in Just(vec![0, 1, 2, 3]).prop_shuffle(),
        separator in "[,;|\t]", mark in select(&["", ",", ".", " ", "'"][..]), editor: u8,
    ) {
        let found = read(&saved(&table(&requests, &order, &separator, mark), editor)).unwrap();
        assert_eq!(found, due(&requests).into_iter().map(Ok).collect::<Vec<_>>());
    }

    #[test]
    fn a_table_that_is_cut_gives_no_other_numbers(requests in requests(), end: Index) {
        let whole = table(&requests, &[0, 1, 2, 3], ",", "");
        let found = read(&whole.as_bytes()[..end.index(whole.len())]).unwrap_or_default();
        assert!(due(&requests).starts_with(&found.into_iter().flatten().collect::<Vec<_>>()));
    }

    #[test]
    fn four_characters_are_a_token_however_they_were_saved(all in conversations(), editor: u8) {
        let tokens = |text: &String| (text.chars().count() as u32 / 4).max(1);
        let due: Vec<_> = all.iter().flatten().map(|[a, b]| Ok((0.0, tokens(a), tokens(b)))).collect();
        let each: Vec<String> = all.iter().map(|turns| conversation(turns)).collect();
        let array = format!("[{}]", each.join(",\n"));
        for text in [array.replace('😀', r"\ud83d\ude00"), array, each.join("\n")] {
            assert_eq!(read(&saved(&text, editor)).as_ref(), Ok(&due));
        }
    }

    #[test]
    fn an_array_that_is_cut_is_refused(all in conversations(), end: Index) {
        let whole = format!("[{}]", all.iter().map(|turns| conversation(turns)).collect::<Vec<_>>().join(","));
        assert!(read(&whole.as_bytes()[..1 + end.index(whole.len() - 1)]).is_err());
    }
}

#[test]
fn times_whose_gap_would_be_infinite_are_skipped() {
    let found = read(b"Timestamp,Request tokens,Response tokens\n-1e308,1,1\n1e308,1,1\n").unwrap();
    assert!(found[1].as_ref().unwrap_err().contains("Timestamp is '1e308'"));
}

#[test]
fn a_short_row_is_whole_if_its_line_ends() {
    let text = "Request tokens,Response tokens,Note\n1,23";
    assert_eq!(read(text.as_bytes()), Ok(vec![Err("line 2: it is cut short".into())]));
    assert_eq!(read(format!("{text}\n").as_bytes()), Ok(vec![Ok((0.0, 1, 23))]));
}
