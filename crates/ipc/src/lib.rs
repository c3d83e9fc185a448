//! How ufsecp's host process and its workers reach each other.
//!
//! The messages are plain data, and are the same everywhere. [`Channel`] frames them, and [`os`] holds all that differs
//! between operating systems.

#![deny(missing_docs)]

mod channel;
mod messages;
pub mod os;

pub use channel::Channel;
pub use messages::*;
