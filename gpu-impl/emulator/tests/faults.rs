//! The emulator runs a sound kernel without complaint, and names each fault planted in it.
#![allow(clippy::undocumented_unsafe_blocks, reason = "each test owns the handles and buffers it passes")]

use std::ffi::c_void;
use std::ptr::{null_mut, without_provenance_mut};

use cudarc::driver::result::{self, DriverError};
use cudarc::driver::sys;
use logitmus_emulator::{DEVICE_NAME, Emulator};

const BLOCKS: usize = 6;
const BLOCK_INPUTS: usize = 512;

#[derive(Clone, Copy)]
enum Fault {
    None,
    MissingBarrier,
    DivergentBarrier,
    DivergentShuffle,
    MissingWarpBarrier,
    GlobalOverrun,
    SharedOverrun,
    MisalignedLoad,
    UnwrittenShared,
    RaceBetweenBlocks,
}

struct Rig {
    function: sys::CUfunction,
    stream: sys::CUstream,
    input: u64,
    sums: u64,
    arrivals: u64,
}

impl Rig {
    fn new(seed: u64, checked: bool) -> Self {
        Emulator::load().unwrap().configure_thread(seed, checked);
        unsafe {
            result::ctx::set_current(result::primary_ctx::retain(0).unwrap()).unwrap();
            let module = result::module::load_data(c".entry planted_sum(".as_ptr().cast()).unwrap();
            let rig = Self {
                function: result::module::get_function(module, c"planted_sum".into()).unwrap(),
                stream: result::stream::create(result::stream::StreamKind::NonBlocking).unwrap(),
                input: result::malloc_sync(4 * BLOCKS * BLOCK_INPUTS).unwrap(),
                sums: result::malloc_sync(4 * BLOCKS).unwrap(),
                arrivals: result::malloc_sync(4 * (1 + BLOCKS)).unwrap(),
            };
            let input: Vec<u32> = (0..(BLOCKS * BLOCK_INPUTS) as u32).collect();
            result::memcpy_htod_async(rig.input, &input, rig.stream).unwrap();
            rig
        }
    }

    fn launch(&self, fault: Fault) -> Result<(), String> {
        self.launch_with(&mut [self.input, self.sums, self.arrivals, fault as u64])
    }

    fn launch_with(&self, argument: &mut [u64]) -> Result<(), String> {
        let mut size = size_of_val(argument);
        let tag = without_provenance_mut::<c_void>;
        let mut extra = [tag(1), argument.as_mut_ptr().cast(), tag(2), (&raw mut size).cast(), tag(0)];
        unsafe {
            result::memset_d8_async(self.arrivals, 0, 4, self.stream).map_err(cause)?;
            let (blocks, extra) = (BLOCKS as u32, extra.as_mut_ptr());
            let status = sys::cuLaunchKernel(
                self.function,
                blocks,
                1,
                1,
                128,
                1,
                1,
                0,
                self.stream,
                null_mut(),
                extra,
            );
            status.result().map_err(cause)
        }
    }

    fn read(&self, address: u64) -> [u32; BLOCKS] {
        let mut values = [0; BLOCKS];
        unsafe { result::memcpy_dtoh_async(&mut values, address, self.stream).unwrap() };
        values
    }
}

fn cause(error: DriverError) -> String {
    error.error_string().unwrap().to_string_lossy().into_owned()
}

fn true_sums() -> [u32; BLOCKS] {
    std::array::from_fn(|block| (block * BLOCK_INPUTS..(block + 1) * BLOCK_INPUTS).sum::<usize>() as u32)
}

#[track_caller]
fn assert_caught(fault: Fault, expected: &str) {
    for seed in 0..8 {
        let rig = Rig::new(seed, true);
        let message = rig.launch(fault).expect_err("the fault went unnoticed");
        for part in ["kernel planted_sum, block (", "thread ", expected] {
            assert!(message.contains(part), "seed {seed}: {message}");
        }
        rig.launch(Fault::None).expect("a fault costs only its own launch");
    }
}

#[test]
fn a_sound_kernel_raises_no_alarm_on_parallel_threads() {
    std::thread::scope(|scope| {
        for checked in [false, true, false, true] {
            scope.spawn(move || {
                for seed in 0..50 {
                    let rig = Rig::new(seed, checked);
                    rig.launch(Fault::None).unwrap();
                    assert_eq!(rig.read(rig.sums), true_sums());
                }
            });
        }
    });
}

#[test]
fn catches_a_missing_barrier() {
    assert_caught(Fault::MissingBarrier, "shared memory");
    assert_caught(Fault::MissingWarpBarrier, "race in shared memory: write after write");
}

#[test]
fn catches_divergence() {
    assert_caught(Fault::DivergentBarrier, "divergent barrier");
    assert_caught(Fault::DivergentShuffle, "divergent warp operation");
}

#[test]
fn catches_overruns() {
    assert_caught(
        Fault::GlobalOverrun,
        "out-of-bounds write of 4 bytes, at offset 24 of a buffer of 24 bytes",
    );
    assert_caught(Fault::SharedOverrun, "array index 4 is out of bounds");
}

#[test]
fn catches_a_misaligned_load() {
    assert_caught(Fault::MisalignedLoad, "misaligned access");
}

#[test]
fn catches_a_read_of_unwritten_shared_memory() {
    assert_caught(Fault::UnwrittenShared, "that this block has not written");
}

#[test]
fn catches_a_race_between_blocks() {
    assert_caught(
        Fault::RaceBetweenBlocks,
        "race in global memory: write after write by thread 0 of another block",
    );
}

#[test]
fn refuses_an_argument_of_the_wrong_size() {
    let message = Rig::new(0, false).launch_with(&mut [0; 3]).unwrap_err();
    assert_eq!(message, "kernel planted_sum takes an argument of 32 bytes, and was given 24");
}

#[test]
fn the_seed_decides_the_schedule() {
    let order = |seed| {
        let rig = Rig::new(seed, false);
        rig.launch(Fault::None).unwrap();
        rig.read(rig.arrivals + 4)
    };
    assert_eq!(order(1), order(1));
    assert_ne!(order(1), order(2));
}

#[test]
fn a_capture_refuses_what_a_graph_cannot_hold_and_is_then_invalid() {
    let rig = Rig::new(0, true);
    let calls: [(&str, &dyn Fn() -> _); 3] = [
        ("allocating", &|| unsafe { result::malloc_sync(4) }.map(drop)),
        ("freeing", &|| unsafe { result::free_sync(rig.sums) }),
        ("waiting", &|| unsafe { result::stream::synchronize(rig.stream) }),
    ];
    for (action, call) in calls {
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        unsafe { result::stream::begin_capture(rig.stream, mode) }.unwrap();
        assert_eq!(cause(call().unwrap_err()), format!("{action} while a stream is being captured"));
        let ended = unsafe { result::stream::end_capture(rig.stream) };
        assert_eq!(ended.unwrap_err().0, sys::CUresult::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    }
    rig.launch(Fault::None).unwrap();
    assert_eq!(rig.read(rig.sums), true_sums());
}

#[test]
fn a_graph_runs_only_when_replayed() {
    let rig = Rig::new(0, true);
    unsafe {
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        result::stream::begin_capture(rig.stream, mode).unwrap();
        rig.launch(Fault::None).unwrap();
        let graph = result::stream::end_capture(rig.stream).unwrap();
        assert_eq!(
            rig.read(rig.sums),
            [0xa5a5_a5a5; BLOCKS],
            "fresh memory is poisoned, and nothing has run"
        );

        let mut executable = null_mut();
        sys::cuGraphInstantiateWithFlags(&mut executable, graph, 0).result().unwrap();
        result::graph::launch(executable, rig.stream).unwrap();
    }
    assert_eq!(rig.read(rig.sums), true_sums());
}

#[test]
fn the_device_is_named_as_an_emulator() {
    Emulator::load().unwrap();
    assert_eq!(result::device::get_name(0).unwrap(), DEVICE_NAME);
}
