use crate::feedbench;
use feedbench_testkit::run_tool;
use std::fs;
use std::process::Command;

#[test]
fn bash_completes_a_flag() {
    let feedbench = feedbench();
    fs::write(feedbench.path("script"), feedbench.run("completions bash").stdout).unwrap();
    let typing = "source ./script; COMP_WORDS=(feedbench training run --num-a); COMP_CWORD=3; \
                  _feedbench feedbench --num-a run; echo ${COMPREPLY[@]}";
    let offered =
        run_tool(Command::new("bash").args(["-c", typing]).current_dir(feedbench.path("")));
    assert_eq!(offered, "--num-accelerators\n");
}

#[test]
fn each_command_has_a_manual_page() {
    let feedbench = feedbench();
    assert_eq!(feedbench.run("man-pages man/man1").code, Some(0));
    let page = fs::read_to_string(feedbench.path("man/man1/feedbench-training-run.1")).unwrap();
    assert!(page.contains(r"\-\-num\-accelerators") && page.contains("Example"), "{page}");
}
