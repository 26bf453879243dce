//! A process gets one driver, so this test has a binary to itself.

use logitmus_cuda::{Device, Emulation, Error};

#[test]
fn looking_for_a_gpu_leaves_exactly_one_driver_usable() {
    let refusal = match Device::gpu(0) {
        Ok(gpu) => {
            assert!(!gpu.is_emulated());
            Device::emulator(Emulation::default())
        }
        Err(missing) => {
            assert!(
                matches!(&missing, Error::Unavailable(why) if why.contains("NVIDIA driver")),
                "{missing}"
            );
            assert!(Device::emulator(Emulation::default()).unwrap().is_emulated());
            Device::gpu(0)
        }
    };
    assert!(refusal.unwrap_err().to_string().starts_with("this process has loaded"));
}
