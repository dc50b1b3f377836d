//! Traces as people save them, and as they go wrong.

use super::{Row, Survey};
use crate::kvcache::plan::Trace;
use feedbench_core::Result;
use feedbench_harness::Job;

const TABLE: &str = "Timestamp,Model,Request tokens,Response tokens,Total tokens\n\
                     5,GPT-4,1200,30,1230\n7.5,GPT-4,40,0,40\n1005,ChatGPT,7,2000,2007\n";
const TALKS: [&str; 2] = [
    r#"{"id": "a", "conversations": [{"from": "system", "value": "x"}, {"from": "human", "value": "éééééééé"}, {"from": "gpt", "value": "123456789012"}, {"from": "human", "value": "?"}, {"from": "gpt", "value": "1234"}, {"from": "human", "value": "unanswered"}]}"#,
    r#"{"id": "b", "conversations": [{"from": "gpt", "value": "nobody asked"}]}"#,
];

/// One cycle's rows, and the warning if there is one.
fn read(bytes: impl AsRef<[u8]>) -> Result<(Vec<Row>, Option<String>)> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let paths = vec![file.path().into()];
    let trace =
        Trace { paths, speedup: 1.0, requests_per_second: None, cycles: 0, most_conversations: 3 };
    let mut job = Job::default();
    let survey = Survey::of(&trace, &mut job)?;
    let rows = survey.rows(1)?.take(survey.rows as usize).collect::<Result<_>>()?;
    Ok((rows, job.record.warnings.pop().map(|warning| warning.message)))
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn a_table_as_people_save_it_reads_like_a_clean_one() {
    for bytes in [
        TABLE.into(),
        format!("\u{feff}{}", TABLE.replace('\n', "\r\n")).into_bytes(),
        TABLE.replace('\n', "\r").into_bytes(),
        utf16(&TABLE.replace(',', "\t")),
        format!(
            "sep=;\nMy trace\n\n{}",
            TABLE
                .replace(',', ";")
                .replace("7.5", "7,5")
                .replace("1200", "1.200")
                .replace("1005", "1.005")
        )
        .into_bytes(),
        TABLE.to_uppercase().replace(" TOKENS", "_TOKENS").replace('\n', "\n\n,,,,\n").into_bytes(),
        TABLE
            .replace("1200", "\"1,200\"")
            .replace("1005", "\"1,005.00\"")
            .replace(",40,0", ", 40 ,0.0")
            .into_bytes(),
        TABLE.replace("GPT-4", "\"a, b\nc\"").trim_end().into(),
    ] {
        let (rows, warning) = read(&bytes).unwrap();
        let rows: Vec<_> = rows
            .iter()
            .map(|row| (row.gap_seconds, row.context_tokens, row.output_tokens, row.ends_cycle))
            .collect();
        assert_eq!(rows, [(500.0, 1200, 30, false), (2.5, 40, 0, false), (997.5, 7, 2000, true)]);
        assert_eq!(warning, None);
    }
}

#[test]
fn azures_table_is_read() {
    let (rows, _) = read(
        "TIMESTAMP,ContextTokens,GeneratedTokens\n2024-02-01 09:00:00.1200000,800,60\n\
         2024-02-01 09:00:02.5000000,1500,120\n2024-02-01 09:00:03.0000000+00:00,300,15\n",
    )
    .unwrap();
    assert_eq!((rows.len(), rows[1].context_tokens, rows[1].output_tokens), (3, 1500, 120));
    assert!((rows[1].gap_seconds + rows[2].gap_seconds - 2.88).abs() < 1e-6);
}

#[test]
fn serial_dates_are_refused_unless_they_are_called_seconds() {
    let table = "Timestamp;Request tokens;Response tokens\n45323,375;1;1\n45323,37503;1;1\n45323,3751;1;1\n";
    for table in [table.into(), table.replace(',', ".").replace(';', ",")] {
        assert!(read(&table).unwrap_err().to_string().contains("spreadsheet's serial date"));
        assert_eq!(read(table.replace("Timestamp", "Timestamp (seconds)")).unwrap().0.len(), 3);
    }
}

#[test]
fn conversations_read_alike_as_an_array_and_as_lines() {
    let array = format!("[{}]", TALKS.join(",\n"));
    let lines = TALKS.join("\r\n\r\n");
    let renamed = array
        .replace("conversations", "Messages")
        .replace("from", "role")
        .replace("value", "content");
    for bytes in [
        utf16(&array),
        array.into(),
        format!("\u{feff}{lines}\n").into_bytes(),
        renamed
            .replace("human", "User")
            .replace("\"123456789012\"", r#"[{"text": "123456789012"}]"#)
            .replace("é", r"\ud83d\ude00")
            .into(),
    ] {
        let (rows, warning) = read(bytes).unwrap();
        let rows: Vec<_> = rows
            .iter()
            .map(|row| (row.context_tokens, row.output_tokens, row.starts_conversation))
            .collect();
        assert_eq!(rows, [(2, 3, Some(true)), (1, 1, Some(false))]);
        assert!(warning.unwrap().contains("conversation 2: a reply has no 'human' message"));
    }
}

#[test]
fn only_the_first_conversations_are_read() {
    let (rows, _) =
        read(format!("[{}, and what follows is never looked at", [TALKS[0]; 3].join(","))).unwrap();
    assert_eq!(rows.len(), 6);
}

#[test]
fn skipped_rows_are_counted_and_named_by_their_lines() {
    let text = format!(
        "title\n{TABLE}\n\n1006,x,many,1\n1007,x,0,1\r\nsoon,x,1,1\n1008,x,1.5,1\n3,x,1,1\n1009,x,1,234,10,244"
    );
    let (rows, warning) = read(text).unwrap();
    assert_eq!(rows.len(), 3);
    for part in [
        "6 of the trace's 9",
        "line 8: Request tokens is 'many'",
        "line 9: ",
        "line 10: Timestamp is 'soon'",
    ] {
        assert!(warning.as_ref().unwrap().contains(part), "{part} is not in {warning:?}");
    }
}

#[test]
fn a_malformed_trace_names_its_line() {
    for (text, cause) in [
        ("\n\nTime,Prompt,Reply\n1,2,3".to_string(), "line 3: expected a header"),
        (
            "Request tokens,Response tokens,request tokens\n".into(),
            "line 1: a column is there twice",
        ),
        ("Request tokens,Response tokens\n-1,2".into(), "no request to replay: "),
        (format!("{TABLE}1006,\"GPT-4,1,1,2\n1007,x,1,1,2\n"), "line 5: a quote is never closed"),
        (format!("{}\n{{\"id\": oops}}", TALKS[0]), "line 2"),
        (format!("[{},\n\n", TALKS[0]), "line 3"),
        (TALKS[0].replace('é', r"\ud83d"), "surrogate in hex escape at line 1 column"),
        ("[".repeat(1000), "recursion limit"),
        (format!("[\"{}", "x".repeat(17 << 20)), "over the limit of 16.0 MiB"),
        ("\x1f\u{8b}\0\0gzip".into(), "is not text"),
        (String::new(), "it is empty"),
    ] {
        let error = read(&text).unwrap_err().to_string();
        assert!(error.contains(cause), "{cause} is not in {error}");
    }
}

#[test]
fn a_code_page_is_refused_with_its_line() {
    let table = [TABLE.as_bytes(), b"1006,caf\xe9,1,1,2\n"].concat();
    assert!(read(table).unwrap_err().to_string().contains("line 5 is not valid UTF-8"));
    let error = read(b"[\n{\"id\": \"caf\xe9\"}]").unwrap_err().to_string();
    assert!(error.contains("invalid unicode code point at line 2"), "{error}");
}

#[test]
fn mooncake_counts_milliseconds_and_bailian_seconds() {
    for (more, time) in [("", "1500"), (r#""chat_id": 7, "#, "1.5")] {
        let line = |time, input| {
            format!(r#"{{{more}"timestamp": {time}, "input_length": {input}, "output_length": 4}}"#)
        };
        let text = [line("0", 1000), String::new(), line(time, 1400), line(time, -1)].join("\r\n");
        let (rows, warning) = read(utf16(&text)).unwrap();
        let last = (rows.len(), rows[1].gap_seconds, rows[1].context_tokens, rows[1].output_tokens);
        assert_eq!(last, (2, 1.5, 1400, 4));
        assert!(warning.unwrap().contains("line 4: it lacks a count"));
        let (_, warning) = read(utf16(&[line("0", 9), line("null", 9)].join("\n"))).unwrap();
        assert!(warning.unwrap().contains("line 2: it has no timestamp"));
    }
}
