/// Compiles C for the host device.
pub fn shared_object(source: &str) -> Vec<u8> {
    use std::io::Write;
    use std::process::{Command, Stdio};

    let script =
        r#"o=$(mktemp) && trap 'rm "$o"' EXIT && cc -shared -fPIC -xc - -o "$o" && cat "$o""#;
    let mut command = Command::new("sh");
    command.args(["-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut compiler = command.spawn().unwrap();
    compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let output = compiler.wait_with_output().unwrap();
    assert!(output.status.success());
    output.stdout
}
