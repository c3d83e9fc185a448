//! The scheduler under a fake clock with fake devices, and its threads on a real job.

mod simulation;
mod threads;
