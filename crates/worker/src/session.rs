//! A context on one device, with its program and table.

use std::mem::ManuallyDrop;

use opencl3::context::Context;
use opencl3::device::Device;
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE};
use opencl3::program::Program;
use ufsecp_ipc::{Answer, Cause, Code, Failure, Limits, Reply};

use crate::error::During;

/// Characters of a compiler's log that are kept. The first errors are the ones that matter.
const MAX_LOG: usize = 1 << 20;

/// OpenCL objects here last until the process ends, since `opencl3` panics when a release fails.
pub struct Session {
    pub device: Device,
    pub limits: Limits,
    pub context: Context,
    pub program: Option<&'static Program>,
    pub table: Option<&'static Buffer<u32>>,
}

impl Session {
    pub fn open(device: Device) -> Result<Self, Failure> {
        let limits = crate::discover::limits(device)?;
        let context = Context::from_device(&device).during("clCreateContext")?;
        Ok(Self { device, limits, context, program: None, table: None })
    }

    pub fn build(&mut self, code: &Code, options: &str) -> Answer {
        let devices = [self.device.id()];
        let program = Box::leak(Box::new(match code {
            Code::Source(source) => {
                Program::create_from_source(&self.context, source).during("clCreateProgramWithSource")?
            }
            // SAFETY: the device belongs to the context.
            Code::Binary(binary) => unsafe { Program::create_from_binary(&self.context, &devices, &[binary]) }
                .during("clCreateProgramWithBinary")?,
        }));
        let built = program.build(&devices, options).during("clBuildProgram");
        let mut log = program.get_build_log(self.device.id()).unwrap_or_default();
        if let Some((cut, _)) = log.char_indices().nth(MAX_LOG) {
            log = format!("{}\n[{} more bytes left out]", &log[..cut], log.len() - cut);
        }
        self.program = Some(program);
        match built {
            Ok(()) => Ok(Reply::Built { log }),
            Err(failure) => Err(Failure { log, ..failure }),
        }
    }

    pub fn binary(&self) -> Answer {
        let binaries = self.program.ok_or_else(crate::out_of_order)?.get_binaries().during("clGetProgramInfo")?;
        let binary = binaries.into_iter().find(|binary| !binary.is_empty());
        binary.map(Reply::Binary).ok_or(Failure::new(Cause::Call, "the driver gives no program binary"))
    }

    pub fn allocate_table(&mut self, words: u32) -> Answer {
        self.table = Some(Box::leak(Box::new(self.allocate(words as usize)?)));
        Ok(Reply::Done)
    }

    pub fn allocate(&self, words: usize) -> Result<ManuallyDrop<Buffer<u32>>, Failure> {
        // SAFETY: these flags take no host pointer.
        let buffer = unsafe { Buffer::create(&self.context, CL_MEM_READ_WRITE, words.max(1), std::ptr::null_mut()) };
        buffer.map(ManuallyDrop::new).during("clCreateBuffer")
    }
}
