//! The protocol: many commands are sent at once, and each has one answer.

use std::io;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, ReadHalf, WriteHalf};
use weir_api::Fault;
use weir_net::fault::excerpt;
use weir_net::{Connection, Server};

const LONGEST_LINE: u64 = 256;

pub struct Pipe {
    reader: BufReader<ReadHalf<Box<dyn Connection>>>,
    writer: WriteHalf<Box<dyn Connection>>,
}

pub struct Answer {
    line: String,
    pub body: Vec<u8>,
}

impl Answer {
    pub fn word(&self) -> &str {
        self.line.split(' ').next().unwrap_or_default()
    }

    /// The number that follows the word.
    pub fn id(&self) -> Option<u64> {
        self.line.split(' ').nth(1)?.parse().ok()
    }

    pub fn fault(&self, server: &Server) -> Fault {
        Fault::retry(format!("{} answered {}", server.name, excerpt(&self.line)))
    }
}

impl Pipe {
    pub fn connect(server: &Server) -> Result<Self, Fault> {
        let (reader, writer) = tokio::io::split(server.connect()?);
        Ok(Self { reader: BufReader::with_capacity(64 << 10, reader), writer })
    }

    /// It reads while it writes, because the server stops reading while its answers are not taken.
    pub fn ask(&mut self, server: &Server, commands: &[u8], count: usize) -> Result<Vec<Answer>, Fault> {
        let write = async {
            self.writer.write_all(commands).await?;
            self.writer.flush().await
        };
        let read = async {
            let mut answers = Vec::with_capacity(count);
            while answers.len() < count {
                answers.push(answer(&mut self.reader).await?);
            }
            Ok(answers)
        };
        server.exchange(async { tokio::try_join!(write, read) }).map(|((), answers)| answers)
    }
}

async fn answer(reader: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Answer> {
    let mut answer = Answer { line: String::new(), body: Vec::new() };
    (&mut *reader).take(LONGEST_LINE).read_line(&mut answer.line).await?;
    let length = answer.line.strip_suffix("\r\n").ok_or(io::ErrorKind::UnexpectedEof)?.len();
    answer.line.truncate(length);
    if matches!(answer.word(), "RESERVED" | "OK") {
        let length = answer.line.rsplit(' ').next().and_then(|length| length.parse::<u32>().ok());
        let length = length.ok_or(io::ErrorKind::InvalidData)? as usize;
        answer.body.reserve(length.min(64 << 10) + 2);
        if reader.take(length as u64 + 2).read_to_end(&mut answer.body).await? < length + 2 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        answer.body.truncate(length);
    }
    Ok(answer)
}
