//! Running a program for each event.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::num::NonZeroU64;
use std::os::unix::ffi::OsStrExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe::Receiver;
use tokio::process::Command;
use weir_api::{
    ConnectorDef, Diagnostic, Env, Fault, Jobs, Labels, Limits, Message, Number, Options, Part, Refusal,
    Result, Sink, Target, Word,
};
use weir_net::{block_on, fault};

/// How much of the end of a program's output is kept, for when it fails.
const OUTPUT: usize = 256;
/// Programs that run an argument as code, and the letters of the options that say so.
const INTERPRETERS: [(&[&str], &str); 3] = [
    (&["sh", "ash", "bash", "dash", "ksh", "zsh", "fish", "python"], "c"),
    (&["node", "perl", "ruby", "lua"], "eEp"),
    (&["php"], "r"),
];

pub fn definition() -> ConnectorDef {
    ConnectorDef {
        name: "exec",
        target: Some(Part::new(ToExec::build)),
        remote_examples: &[
            r#"from orders.json | to exec ./send-receipt "--order" ${id} --timeout 20s --jobs 4"#,
            r#"from alerts.json | to exec mail "-s" "Alert on ${host}" ops@example.org --body ${message}"#,
        ],
        ..ConnectorDef::default()
    }
}

/// Runs a program for each event, with no shell, and gives it the event on its standard input.
///
/// Status 0 accepts the event. After any other the program is run again, and in the end the event is rejected with
/// the last of what the program printed. An event cannot choose the program, and each value stays inside its
/// argument. One that would be taken for an option is rejected, unless `"--"` comes before it.
#[derive(Options)]
struct ToExec {
    /// The program, by its path or a name in `PATH`.
    #[option(positional)]
    program: String,
    /// Its arguments, which may be filled from each event. Quote those that begin with a dash.
    #[option(positional)]
    arguments: Option<Vec<Word>>,
    /// The standard input in place of the event, with `${…}` filled from it.
    body: Option<Word>,
    /// How long the program may run before it is killed, with all that it has started.
    #[option(default = "1min")]
    timeout: Duration,
    /// How often the program is run for one event before that is rejected.
    #[option(default = "3")]
    attempts: NonZeroU64,
    #[option(flatten)]
    jobs: Jobs,
}

impl ToExec {
    fn build(self) -> Result<Target> {
        // A wrapper such as `env` or `sudo` has the interpreter among its arguments.
        let mut letters = interpreter_letters(&self.program);
        let mut is_code_next = false;
        for argument in self.arguments() {
            let fixed = argument.as_fixed();
            let option = fixed.and_then(|text| text.strip_prefix('-'));
            if is_code_next && fixed.is_none() {
                return Err(Diagnostic::error("a value of the event would be run as code")
                    .help(r#"pass it as an argument, as in `to exec sh "-c" 'echo "$1"' sh ${name}`"#));
            }
            let runs_code = |letters: &str| {
                option.is_some_and(|name| {
                    name == "-eval"
                        || (!name.starts_with('-') && name.contains(|letter| letters.contains(letter)))
                })
            };
            is_code_next = (is_code_next && option.is_some()) || letters.is_some_and(runs_code);
            letters = letters.or(fixed.and_then(interpreter_letters));
        }
        Ok(Target::Messages(Box::new(self)))
    }

    fn arguments(&self) -> &[Word] {
        self.arguments.as_deref().unwrap_or_default()
    }

    /// Returns the status, unless the time ran out, and the end of the output.
    async fn run(&self, message: &Message<'_>) -> io::Result<(Option<ExitStatus>, Vec<u8>)> {
        let (reader, writer) = io::pipe()?;
        let mut child = Command::new(&self.program)
            .args(message.labels().flatten().map(OsStr::from_bytes))
            .stdin(Stdio::piped())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .process_group(0)
            .spawn()?;
        let (mut stdin, mut reader) = (child.stdin.take(), Receiver::from_owned_fd(reader.into())?);
        let (mut output, mut buffer) = (Vec::new(), vec![0; 64 << 10]);
        let mut keep = |bytes: &[u8]| {
            output.extend_from_slice(bytes);
            output.drain(..output.len().saturating_sub(OUTPUT));
        };
        let feed = async {
            let line_break: &[u8] = if self.body.is_some() { b"" } else { b"\n" };
            // A program need not read its input.
            _ = stdin.take().expect("it is piped").write_all(&[message.body, line_break].concat()).await;
        };
        let listen = async {
            while let Ok(count @ 1..) = reader.read(&mut buffer).await {
                keep(&buffer[..count]);
            }
        };
        // What the program leaves running may hold its pipes open.
        let talk = async {
            tokio::join!(feed, listen);
            std::future::pending::<()>().await;
        };
        let status = tokio::select! {
            () = talk => None,
            status = tokio::time::timeout(self.timeout, child.wait()) => status.ok().transpose()?,
        };
        if let Some(group) = child.id().and_then(|id| Pid::from_raw(id as i32)) {
            _ = kill_process_group(group, Signal::KILL);
            child.kill().await?;
        }
        if let Ok(count) = rustix::io::read(&reader, &mut buffer) {
            keep(&buffer[..count]);
        }
        Ok((status, output))
    }

    fn deliver(&self, message: &Message) -> Result<(), Fault> {
        let (program, timeout) = (&self.program, self.timeout);
        let (how, output) = match block_on(self.run(message)) {
            Ok((Some(status), _)) if status.success() => return Ok(()),
            Ok((Some(status), output)) => (format!("ended with {status}"), output),
            Ok((None, output)) => (format!("was killed after {timeout:?}"), output),
            Err(error) => {
                let cause = format!("cannot run {program}: {error}");
                return Err(match error.kind() {
                    ErrorKind::ArgumentListTooLong | ErrorKind::InvalidInput => Fault::Reject(cause),
                    ErrorKind::NotFound | ErrorKind::PermissionDenied => {
                        Diagnostic::error(cause).help("check its path, and that it is executable").into()
                    }
                    _ => Fault::Failed(cause),
                });
            }
        };
        let said = fault::excerpt(&String::from_utf8_lossy(&output));
        Err(Fault::Failed(format!("{program} {how}{}{said}", if said.is_empty() { "" } else { ": " })))
    }
}

fn interpreter_letters(program: &str) -> Option<&'static str> {
    let name =
        program.rsplit('/').next()?.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    INTERPRETERS.iter().find(|(names, _)| names.contains(&name)).map(|(_, letters)| *letters)
}

impl Sink for ToExec {
    fn limits(&self) -> Limits {
        self.jobs.limits()
    }

    fn attempts(&self) -> u64 {
        self.attempts.get()
    }

    fn label<'a>(&'a self, event: &Env<'a>, labels: &mut Labels) -> Result<(), String> {
        let mut takes_options = true;
        for argument in self.arguments() {
            let text = argument.text("an argument", event)?;
            if takes_options
                && argument.begins_with_value()
                && text.starts_with('-')
                && Number::parse(text).is_none()
            {
                return Err(
                    r#"a value begins with a dash, and would be taken for an option; put "--" before it"#
                        .into(),
                );
            }
            takes_options &= argument.as_fixed() != Some("--");
            labels.push(Some(text.as_bytes()));
        }
        self.body.iter().try_for_each(|body| labels.replace_body(|out| body.fill_body(event, out)))
    }

    fn send(&self, messages: &[Message]) -> Result<Vec<Refusal>, Fault> {
        Ok(self.jobs.send_each(messages, |message| self.deliver(message)))
    }
}
