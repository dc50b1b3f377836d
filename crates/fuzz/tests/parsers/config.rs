use crate::{assert_refused, cases, saved};
use feedbench_plan::syntax::parse_toml;
use feedbench_plan::system::System;
use feedbench_plan::{hosts, settings};
use feedbench_workloads::dataset::plan::Shape;
use proptest::collection::btree_map;
use proptest::prelude::*;

proptest! {
    #![proptest_config(cases(200))]

    #[test]
    fn nested_dotted_and_json_keys_read_alike(
        sections in btree_map("s[a-z]{1,4}", btree_map("k[a-z_]{1,4}", "v[a-zé]{0,4}|0?[1-9][0-9]{0,8}|off", 1..4), 1..4),
        editor: u8,
    ) {
        let mut nested = String::new();
        let mut dotted = String::new();
        let mut due = Vec::new();
        for (section, keys) in &sections {
            nested += &format!("{section}:\n");
            for (key, value) in keys {
                nested += &format!("  {key}: {value} # a note\n");
                dotted += &format!("{}.{key}: '{value}'\n", section.to_uppercase());
                due.push((format!("{section}.{key}"), value.clone()));
            }
        }
        for text in [nested, dotted, serde_json::to_string_pretty(&sections).unwrap()] {
            let found = settings::from_file(&saved(&text, editor), "f").unwrap();
            assert_eq!(found.into_iter().map(|one| (one.key, one.value)).collect::<Vec<_>>(), due);
        }
    }

    #[test]
    fn a_host_file_gives_each_host_its_count(
        due in btree_map("[a-z][a-z0-9.-]{0,9}", proptest::option::of(1..999u64), 1..6), slots: bool, editor: u8,
    ) {
        let line = |(name, count): (&String, &Option<u64>)| match count {
            Some(count) if slots => format!("{name}  slots={count}\n\n"),
            Some(count) => format!(" {name}:{count} # a note\n"),
            None => format!("{name}\n"),
        };
        let found = hosts::from_file(&saved(&due.iter().map(line).collect::<String>(), editor));
        assert!(found.unwrap().into_iter().map(|host| (host.name, host.count)).eq(due));
    }

    #[test]
    fn a_datasets_table_is_read_or_out_of_range(classes in 0..200_000u64, least in 0..9u64, most in 0..9u64, editor: u8) {
        let text = format!(
            "[datasets.d]\nnclasses = {classes}\nnfiles_min = {least}\nnfiles_max = {most}\n\
             filesize_min = 1\nfilesize_max = '4k'\n"
        );
        let found = Shape::from_file(&saved(&text, editor)).ok().map(|mut all| all.remove(0).0);
        let is_valid = (1..=100_000).contains(&classes) && (1..=most).contains(&least);
        assert_eq!(
            found.map(|shape| (shape.classes, shape.files_in_a_class, shape.file_bytes)),
            is_valid.then_some((classes, [least, most], [1, 4096]))
        );
    }
}

#[test]
fn yaml_is_read_up_to_its_limits_and_no_further() {
    let read = |text: String| settings::from_file(text.as_bytes(), "f");
    let nested = |levels| read("{a: ".repeat(levels) + "1" + &"}".repeat(levels));
    let long = |bytes| read(format!("{}: 1", "k".repeat(bytes)));
    let many = |count| read((0..count).map(|key| format!("k{key}: 1\n")).collect());
    assert!(nested(16).is_ok() && long(256).is_ok() && many(10_000).is_ok());
    assert_refused(nested(17), "16 levels");
    assert_refused(long(257), "limit of 256 bytes");
    assert_refused(many(10_001), "limit of 10000 settings");
    assert_refused(System::from_file(b"watts: 1e308 kW", "f"), "too large");
}

#[test]
fn toml_is_read_up_to_its_limits_and_no_further() {
    let arrays = |levels| format!("a = {}{}", "[".repeat(levels), "]".repeat(levels));
    assert!(parse_toml(arrays(15).as_bytes()).is_ok());
    assert_refused(parse_toml(arrays(16).as_bytes()), "16 levels");
    let seed = format!(
        "[datasets.d]\nseed = '{}'\nnclasses = 1\nnfiles_min = 1\nnfiles_max = 1\n\
         filesize_min = 1\nfilesize_max = 1",
        "s".repeat(1025)
    );
    assert_refused(Shape::from_file(seed.as_bytes()), "seed's length");
}

#[test]
fn dotted_keys_in_inline_tables_do_not_multiply_the_depth() {
    let level = format!("{}a = {{", "a.".repeat(70));
    let text = format!("{}b = 1{}", level.repeat(70), "}".repeat(70));
    assert_refused(parse_toml(text.as_bytes()).map(drop), "16 levels");
}
