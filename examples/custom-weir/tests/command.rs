//! The custom command, as its user sees it.

use std::fs;
use std::process::Command;

#[test]
fn its_own_parts_run_and_are_documented_beside_the_others() {
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_custom-weir"));
        let output =
            command.args(arguments).current_dir(&folder).env("WEIR_STATE", "state").output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    fs::write(folder.path().join("in.csv"), "host,metric\na,5\nb,5.5\nc,\n").unwrap();
    run(&["from in.csv | keep_if_greater_than 5 | set host = shout(host) | to custom-file out.json"]);
    assert_eq!(
        fs::read_to_string(folder.path().join("out.json")).unwrap(),
        "{\"host\":\"B!\",\"metric\":5.5}\n"
    );
    for (name, words) in
        [("keep_if_greater_than", "threshold"), ("shout", "capitals"), ("custom-file", "lines")]
    {
        assert!(run(&["help", name]).contains(words), "{name}");
    }
}
