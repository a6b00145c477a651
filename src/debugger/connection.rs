//! The byte stream to GDB. The protocol has no authentication, so it stays on this machine.

use gdbstub::conn::{Connection, ConnectionExt};
use std::io::{self, BufWriter, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::str::FromStr;
use std::sync::mpsc::{self, Receiver, TryRecvError};

/// The number of bytes that may wait while the call runs.
const QUEUE_LENGTH: usize = 1 << 16;

/// Where GDB connects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GdbAddress {
    StandardStreams,
    Loopback(SocketAddr),
}

impl FromStr for GdbAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "-" {
            return Ok(GdbAddress::StandardStreams);
        }
        let port = text.strip_prefix("localhost:").or(text.strip_prefix(':')).unwrap_or(text);
        let address = port.parse().map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
        match address.or_else(|_| text.parse::<SocketAddr>()) {
            Ok(address) if address.ip().is_loopback() => Ok(GdbAddress::Loopback(address)),
            _ => Err("expected `-`, a port, or a loopback address such as 127.0.0.1:1234"),
        }
    }
}

impl GdbAddress {
    /// Waits for one connection. `on_listening` gets the address, with the port that was assigned.
    pub fn accept(self, on_listening: impl FnOnce(SocketAddr)) -> io::Result<Streams<'static>> {
        let GdbAddress::Loopback(address) = self else {
            return Ok(Streams::new(io::stdin(), io::stdout()));
        };
        let listener = TcpListener::bind(address)?;
        on_listening(listener.local_addr()?);
        let (stream, _) = listener.accept()?;
        stream.set_nodelay(true)?;
        Ok(Streams::new(stream.try_clone()?, stream))
    }
}

/// A reader and a writer as one connection.
pub struct Streams<'a> {
    /// A thread fills it, so that an interrupt can be noticed without blocking.
    received: Receiver<u8>,
    peeked: Option<u8>,
    writer: BufWriter<Box<dyn Write + 'a>>,
}

impl<'a> Streams<'a> {
    pub fn new(reader: impl Read + Send + 'static, writer: impl Write + 'a) -> Self {
        let (sender, received) = mpsc::sync_channel(QUEUE_LENGTH);
        std::thread::spawn(move || {
            io::BufReader::new(reader)
                .bytes()
                .map_while(Result::ok)
                .try_for_each(|it| sender.send(it))
        });
        Streams { received, peeked: None, writer: BufWriter::new(Box::new(writer)) }
    }

    /// GDB expects a reply to `vKill`, which `gdbstub` sends only in extended mode.
    pub(super) fn acknowledge_kill(&mut self) {
        // GDB may have closed the connection already.
        let _ = self.writer.write_all(b"$OK#9a").and_then(|()| self.writer.flush());
    }
}

impl Connection for Streams<'_> {
    type Error = io::Error;

    fn write(&mut self, byte: u8) -> io::Result<()> {
        self.writer.write_all(&[byte])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

impl ConnectionExt for Streams<'_> {
    fn read(&mut self) -> io::Result<u8> {
        // An acknowledgment is written without a flush.
        self.writer.flush()?;
        let byte = self.peeked.take().or_else(|| self.received.recv().ok());
        byte.ok_or(io::ErrorKind::UnexpectedEof.into())
    }

    fn peek(&mut self) -> io::Result<Option<u8>> {
        self.writer.flush()?;
        if self.peeked.is_none() {
            self.peeked = match self.received.try_recv() {
                Err(TryRecvError::Disconnected) => return Err(io::ErrorKind::UnexpectedEof.into()),
                byte => byte.ok(),
            };
        }
        Ok(self.peeked)
    }
}
