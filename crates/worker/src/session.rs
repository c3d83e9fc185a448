//! A context on one device, with its program and table.

use std::ffi::CString;
use std::ptr::{null, null_mut};

use opencl_sys::{CL_MEM_READ_WRITE, CL_PROGRAM_BINARIES, CL_PROGRAM_BINARY_SIZES, CL_PROGRAM_BUILD_LOG};
use opencl_sys::{cl_context, cl_device_id, cl_mem, cl_program};
use ufsecp_ipc::{Answer, Cause, Code, Failure, Limits, Reply};

use crate::device::Device;
use crate::error::{During, out_of_order};
use crate::opencl::{self, call, create, function, query};

/// Characters of a compiler's log that are kept. The first errors are the ones that matter.
const MAX_LOG: usize = 1 << 20;

/// Its objects last until the process ends: releasing one is one more call in which a driver can hang.
pub struct Session {
    pub device: cl_device_id,
    pub limits: Limits,
    pub context: cl_context,
    pub program: Option<cl_program>,
    pub table: Option<cl_mem>,
}

impl Session {
    pub fn open(device: Device) -> Result<Self, Failure> {
        let (limits, device, mut code) = (device.limits()?, device.id, 0);
        // SAFETY: the list holds one live device.
        let context = unsafe { function!(clCreateContext, device)(null(), 1, &device, None, null_mut(), &mut code) };
        opencl::check(code).during("clCreateContext")?;
        Ok(Self { device, limits, context, program: None, table: None })
    }

    pub fn build(&mut self, code: &Code, options: &str) -> Answer {
        let (context, device) = (self.context, self.device);
        let options = CString::new(options).map_err(|error| Failure::new(Cause::Call, error.to_string()))?;
        // SAFETY: each list holds one item, the lengths are the texts' own, and the device belongs to the context.
        let (program, built, log) = unsafe {
            let program = match code {
                Code::Source(text) => {
                    create!(clCreateProgramWithSource(context, 1, &mut text.as_ptr().cast(), &text.len()))
                        .during("clCreateProgramWithSource")?
                }
                Code::Binary(bytes) => create!(clCreateProgramWithBinary(
                    context,
                    1,
                    &device,
                    &bytes.len(),
                    &mut bytes.as_ptr(),
                    null_mut()
                ))
                .during("clCreateProgramWithBinary")?,
            };
            let built = call!(clBuildProgram(program, 1, &device, options.as_ptr(), None, null_mut()));
            (program, built, query!(text, clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG)))
        };
        let mut log = log.unwrap_or_default();
        if let Some((cut, _)) = log.char_indices().nth(MAX_LOG) {
            log = format!("{}\n[{} more bytes left out]", &log[..cut], log.len() - cut);
        }
        self.program = Some(program);
        match built.during("clBuildProgram") {
            Ok(()) => Ok(Reply::Built { log }),
            Err(failure) => Err(Failure { log, ..failure }),
        }
    }

    pub fn binary(&self) -> Answer {
        let program = self.program.ok_or_else(out_of_order)?;
        // SAFETY: the program is alive.
        let sizes = unsafe { query!(list, clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES)) };
        let mut binaries: Vec<_> = sizes.during("clGetProgramInfo")?.into_iter().map(|size| vec![0u8; size]).collect();
        let mut places: Vec<_> = binaries.iter_mut().map(Vec::as_mut_ptr).collect();
        let (room, places) = (size_of_val(&places[..]), places.as_mut_ptr().cast());
        // SAFETY: each place has room for the size that the driver gave.
        unsafe { call!(clGetProgramInfo(program, CL_PROGRAM_BINARIES, room, places, null_mut())) }
            .during("clGetProgramInfo")?;
        let binary = binaries.into_iter().find(|binary| !binary.is_empty());
        binary.map(Reply::Binary).ok_or(Failure::new(Cause::Call, "the driver gives no program binary"))
    }

    pub fn allocate_table(&mut self, words: u32) -> Answer {
        self.table = Some(self.allocate(words as usize)?);
        Ok(Reply::Done)
    }

    pub fn allocate(&self, words: usize) -> Result<cl_mem, Failure> {
        // SAFETY: these flags take no host pointer.
        unsafe { create!(clCreateBuffer(self.context, CL_MEM_READ_WRITE, 4 * words.max(1), null_mut())) }
            .during("clCreateBuffer")
    }
}
