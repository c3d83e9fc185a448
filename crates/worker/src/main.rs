//! The process in which ufsecp calls OpenCL. It knows nothing of curves: it lists devices, builds what it is sent
//! and runs launches. A driver may crash or hang it at any point, and the host then says why.

mod discover;
mod error;
mod session;
mod slot;

use std::io;

use opencl3::device::Device;
use session::Session;
use ufsecp_ipc::{Answer, Cause, Channel, Failure, Reply, Request, os};

#[derive(Default)]
struct Worker {
    devices: Vec<Device>,
    session: Option<Session>,
}

impl Worker {
    fn answer(&mut self, request: Request, control: &Channel) -> Answer {
        match request {
            Request::Enumerate { library } => {
                let (devices, descriptions) = discover::devices(library.as_deref())?.into_iter().unzip();
                self.devices = devices;
                Ok(Reply::Devices(descriptions))
            }
            Request::Open { device } => {
                let device = self.devices.get(device as usize).ok_or_else(out_of_order)?;
                self.session = Some(Session::open(*device)?);
                Ok(Reply::Done)
            }
            Request::Build { code, options } => self.session()?.build(&code, &options),
            Request::Binary => self.session()?.binary(),
            Request::Table { words } => self.session()?.allocate_table(words),
            Request::Slot { buffers, timed } => {
                let (socket, memory) = control.0.receive_slot().map_err(error::system)?;
                slot::start(self.session()?, buffers, timed, Channel(socket), memory)?;
                Ok(Reply::Done)
            }
        }
    }

    fn session(&mut self) -> Result<&mut Session, Failure> {
        self.session.as_mut().ok_or_else(out_of_order)
    }
}

fn out_of_order() -> Failure {
    Failure::new(Cause::Call, "the worker got a request out of order")
}

fn main() -> io::Result<()> {
    let control = Channel(os::become_worker()?);
    // Never dropped: releasing a context is one more call in which a driver can hang.
    let worker = Box::leak(Box::<Worker>::default());
    loop {
        let request = control.receive(None)?;
        control.send(&worker.answer(request, &control), None)?;
    }
}
