//! Checks of a tensor's description. None reads its data.

use candle_core::{DType, Device, DeviceLocation, Tensor};

use crate::Error;

/// A tensor on the right device, with the name that errors give it.
#[derive(Clone, Copy)]
pub(crate) struct Named<'a> {
    pub name: &'a str,
    pub tensor: &'a Tensor,
}

impl<'a> Named<'a> {
    pub(crate) fn on_cpu(name: &'a str, tensor: &'a Tensor) -> Result<Self, Error> {
        Self::on(&Device::Cpu, name, tensor)
    }

    pub(crate) fn on(expected: &Device, name: &'a str, tensor: &'a Tensor) -> Result<Self, Error> {
        device(name, expected.location(), tensor.device().location())?;
        Ok(Self { name, tensor })
    }

    pub(crate) fn rank(self, expected: &'static [usize]) -> Result<Self, Error> {
        let found = self.tensor.rank();
        self.require(expected.contains(&found), |tensor| Error::Rank { tensor, expected, found })
    }

    pub(crate) fn dtype(self, expected: &'static [DType]) -> Result<Self, Error> {
        let found = self.tensor.dtype();
        self.require(expected.contains(&found), |tensor| Error::Dtype { tensor, expected, found })
    }

    pub(crate) fn shape(self, expected: &[usize]) -> Result<Self, Error> {
        let found = self.tensor.dims();
        self.require(found == expected, |tensor| Error::Shape {
            tensor,
            expected: expected.to_vec(),
            found: found.to_vec(),
        })
    }

    pub(crate) fn contiguous(self) -> Result<Self, Error> {
        let found = self.tensor.stride();
        self.require(self.tensor.is_contiguous(), |tensor| Error::Strides { tensor, found: found.to_vec() })
    }

    pub(crate) fn require(self, holds: bool, error: impl FnOnce(String) -> Error) -> Result<Self, Error> {
        if holds { Ok(self) } else { Err(error(self.name.into())) }
    }
}

fn device(name: &str, expected: DeviceLocation, found: DeviceLocation) -> Result<(), Error> {
    if found == expected { Ok(()) } else { Err(Error::Device { tensor: name.into(), expected, found }) }
}

#[cfg(test)]
mod tests {
    use super::*;

    // Without candle's `cuda` or `metal` feature no tensor can be made on another device.
    #[test]
    fn other_devices_are_named_in_the_error() {
        let message = |location| device("logits", DeviceLocation::Cpu, location).unwrap_err().to_string();
        assert_eq!(
            message(DeviceLocation::Cuda { gpu_id: 1 }),
            "logits: the device is Cuda { gpu_id: 1 }, but must be Cpu"
        );
        assert!(message(DeviceLocation::Metal { gpu_id: 0 }).contains("Metal"));
    }
}
