//! Where the work runs, and where arrays lie.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Mutex, PoisonError};

use logitmus_cuda::Emulation;

use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    Host,
    Cuda(usize),
}

impl fmt::Display for Memory {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host => write!(formatter, "cpu"),
            Self::Cuda(ordinal) => write!(formatter, "cuda:{ordinal}"),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Device {
    Cpu,
    Cuda(logitmus_cuda::Device, usize),
}

/// Kept open, so that each kernel is compiled once a process. The emulator has no ordinal.
static OPENED: Mutex<BTreeMap<Option<usize>, logitmus_cuda::Device>> = Mutex::new(BTreeMap::new());

impl Device {
    /// Opens `cpu`, `cuda`, `cuda:N`, or `emulator`, which stands in for `cuda:0` and checks every access.
    pub fn open(name: &str) -> Result<Self> {
        let ordinal = match (name, name.strip_prefix("cuda:").and_then(|it| it.parse::<u16>().ok())) {
            ("cpu" | "cpu:0", _) => return Ok(Self::Cpu),
            ("emulator", _) => None,
            ("cuda", _) => Some(0),
            (_, Some(ordinal)) => Some(ordinal.into()),
            _ => return Err(Error::invalid("device", format_args!("{name:?} is not cpu, cuda or cuda:N"))),
        };
        let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
        let device = match (opened.get(&ordinal), ordinal) {
            (Some(device), _) => device.clone(),
            (None, Some(ordinal)) => logitmus_cuda::Device::gpu(ordinal)?,
            (None, None) => logitmus_cuda::Device::emulator(Emulation { seed: 0, checked: true })?,
        };
        opened.insert(ordinal, device.clone());
        Ok(Self::Cuda(device, ordinal.unwrap_or(0)))
    }

    pub fn memory(&self) -> Memory {
        match self {
            Self::Cpu => Memory::Host,
            Self::Cuda(_, ordinal) => Memory::Cuda(*ordinal),
        }
    }
}
