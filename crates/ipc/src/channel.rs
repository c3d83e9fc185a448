//! Length-prefixed messages over a socket.

use std::io::{self, ErrorKind};
use std::time::Instant;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::os::Socket;

/// Above any program binary, so that a corrupt length cannot exhaust memory.
const MAX_MESSAGE: usize = 256 << 20;

/// One end of a conversation. Past its deadline, a call fails with [`ErrorKind::TimedOut`].
pub struct Channel(pub Socket);

impl Channel {
    /// Sends one message whole.
    pub fn send(&self, message: &impl BorshSerialize, deadline: Option<Instant>) -> io::Result<()> {
        let mut frame = vec![0; 4];
        message.serialize(&mut frame)?;
        let length = u32::try_from(frame.len() - 4).map_err(io::Error::other)?;
        frame[..4].copy_from_slice(&length.to_le_bytes());
        self.0.write_all(&frame, deadline)
    }

    /// Waits for one message.
    pub fn receive<T: BorshDeserialize>(&self, deadline: Option<Instant>) -> io::Result<T> {
        let mut length = [0; 4];
        self.0.read_exact(&mut length, deadline)?;
        let length = u32::from_le_bytes(length) as usize;
        if length > MAX_MESSAGE {
            return Err(io::Error::new(ErrorKind::InvalidData, "oversized message"));
        }
        let mut body = Vec::new();
        body.try_reserve_exact(length)?;
        body.resize(length, 0);
        self.0.read_exact(&mut body, deadline)?;
        borsh::from_slice(&body)
    }
}
