//! Running the built command in a scratch folder.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

/// The value of `TOKEN`. It is longer than the excerpts in messages.
pub const SECRET: &str =
    "hunter2-0123456789abcdefghijklmnopqrstuvwxyz-0123456789abcdefghijklmnopqrstuvwxyz-0123456789";

/// Only emulators take them.
pub const AWS_KEYS: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", "dummy"), ("AWS_SECRET_ACCESS_KEY", "dummy-secret")];

pub struct Folder {
    work: TempDir,
    pub state: TempDir,
}

#[derive(Debug)]
pub struct Exit {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Exit {
    pub fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self { status: output.status.code().unwrap_or(-1), stdout, stderr }
    }

    /// The output of a run that must have this status and say this.
    #[track_caller]
    pub fn ends(self, status: i32, fragment: &str) -> String {
        assert!(
            self.status == status && self.stderr.contains(fragment),
            "status {}: {}",
            self.status,
            self.stderr
        );
        self.stdout
    }

    /// The output of a run that must succeed in silence.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.stderr, "");
        self.ends(0, "")
    }
}

impl Folder {
    pub fn new() -> Self {
        Self { work: TempDir::new().unwrap(), state: TempDir::new().unwrap() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.work.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Empty if the file does not exist.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Each call gives what has been added to the file since the last.
    pub fn news_in(&self, name: &str) -> impl Fn() -> String {
        let seen = std::cell::Cell::new(0);
        move || {
            let text = self.read(name);
            text[seen.replace(text.len())..].to_owned()
        }
    }

    /// Every file, hidden ones too.
    pub fn files(&self) -> Vec<String> {
        let entries = walkdir::WalkDir::new(&self.work).sort_by_file_name().into_iter().map(Result::unwrap);
        let files = entries.filter(|entry| !entry.file_type().is_dir());
        files.map(|entry| entry.path().strip_prefix(&self.work).unwrap().display().to_string()).collect()
    }

    pub fn start(&self, arguments: &[&str]) -> Child {
        self.command(env!("CARGO_BIN_EXE_weir"), arguments).spawn().unwrap()
    }

    /// A program that runs here with the settings of a test: quick retries, and no proxy.
    pub fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        let is_cloud =
            |name: &String| ["AWS_", "AZURE_", "GOOGLE_"].iter().any(|start| name.starts_with(start));
        std::env::vars()
            .map(|(name, _)| name)
            .filter(is_cloud)
            .fold(&mut command, Command::env_remove)
            .args(arguments)
            .current_dir(&self.work)
            .env("WEIR_STATE", self.state.path())
            .envs([("TZ", "UTC"), ("TOKEN", SECRET), ("REGION", "north")])
            .envs([("WEIR_RETRY_DELAY", "4ms"), ("NO_PROXY", "*")])
            // A cloud client finds no credentials of the user's, and nothing but loopback.
            .envs(
                ["AWS_ENDPOINT_URL", "STORAGE_EMULATOR_HOST", "AZURE_STORAGE_ENDPOINT"]
                    .map(|name| (name, "http://127.0.0.1:9")),
            )
            .envs(AWS_KEYS)
            .envs([("AWS_EC2_METADATA_DISABLED", "true".as_ref()), ("HOME", self.work.path())])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn feed(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> Exit {
        let mut child = self.start(arguments);
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
        std::thread::scope(|scope| {
            // A pipeline may end before it has read its input.
            scope.spawn(move || _ = stdin.write_all(input));
            Exit::of(child)
        })
    }

    pub fn run(&self, pipeline: &str) -> Exit {
        self.feed(&[pipeline], "")
    }
}
