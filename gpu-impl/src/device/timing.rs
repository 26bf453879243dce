//! What benchmarks and tests need of the driver: a stream, graphs, events, and kernels that merely move memory.

use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::sys;

use super::{Buffer, Device, DevicePtr, Grid, Kernel, Module, Plain, Stream, driver, module};
use crate::error::{During, Result, require};

pub(super) const FLOOR: Module = module!("floor");
/// As in floor.cu.
const QUADS_PER_THREAD: usize = 8;
const FLOOR_THREADS: usize = 256;

/// A stream of its own, which does not wait for the default one. Clones share it.
#[derive(Clone, Debug)]
pub struct Queue(Arc<OwnedStream>);

#[derive(Debug)]
struct OwnedStream {
    device: Device,
    stream: Stream,
}

/// Work that was captured once, to be replayed on its queue.
#[derive(Debug)]
pub struct Graph {
    queue: Queue,
    executable: sys::CUgraphExec,
}

struct Event(sys::CUevent);

impl Queue {
    /// Makes the stream.
    pub fn new(device: &Device) -> Result<Self> {
        device.0.bind()?;
        let (mut raw, flags) = (null_mut(), sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32);
        // SAFETY: it writes one handle.
        unsafe { driver::cuStreamCreate(&mut raw, flags) }.during("making a stream")?;
        Ok(Self(Arc::new(OwnedStream { device: device.clone(), stream: Stream(raw as usize) })))
    }

    /// The stream, which must not be used once this is dropped.
    pub fn stream(&self) -> Stream {
        self.0.stream
    }

    /// Records what `work` queues on the stream, without running it. Allocating or waiting in it is an error.
    pub fn capture(&self, work: impl FnOnce(Stream) -> Result<()>) -> Result<Graph> {
        const DOING: &str = "capturing a graph";
        self.0.device.0.bind()?;
        let (raw, mut graph, mut executable) = (self.stream().raw(), null_mut(), null_mut());
        // SAFETY: the stream is ours, and the graph is destroyed once, after its last use.
        unsafe {
            let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
            driver::cuStreamBeginCapture_v2(raw, mode).during(DOING)?;
            let queued = work(self.stream());
            let ended = driver::cuStreamEndCapture(raw, &mut graph).during(DOING);
            let made = queued
                .and(ended)
                .and_then(|()| driver::cuGraphInstantiateWithFlags(&mut executable, graph, 0).during(DOING));
            if !graph.is_null() {
                let _ = driver::cuGraphDestroy(graph);
            }
            made.map(|()| Graph { queue: self.clone(), executable })
        }
    }

    fn record(&self) -> Result<Event> {
        let mut raw = null_mut();
        // SAFETY: it writes one handle.
        unsafe { driver::cuEventCreate(&mut raw, sys::CUevent_flags::CU_EVENT_DEFAULT as u32) }
            .during("making an event")?;
        let event = Event(raw);
        // SAFETY: both are ours.
        unsafe { driver::cuEventRecord(event.0, self.stream().raw()) }.during("recording an event")?;
        Ok(event)
    }
}

impl Graph {
    /// Queues the work again.
    ///
    /// # Safety
    /// All the memory that it used when it was captured must be live until it has run.
    pub unsafe fn replay(&self) -> Result<()> {
        self.queue.0.device.0.bind()?;
        // SAFETY: as the caller promises.
        unsafe { driver::cuGraphLaunch(self.executable, self.queue.stream().raw()) }
            .during("replaying a graph")
    }

    /// Replays it between two events, waits, and gives the microseconds between them. The emulator keeps no
    /// time, and gives 1,000 for each launch.
    ///
    /// # Safety
    /// As for [`Self::replay`].
    pub unsafe fn time(&self) -> Result<f64> {
        self.queue.0.device.0.bind()?;
        let start = self.queue.record()?;
        // SAFETY: as the caller promises.
        unsafe { self.replay() }?;
        let end = self.queue.record()?;
        self.queue.0.device.synchronize(self.queue.stream())?;
        let mut milliseconds = 0.0;
        // SAFETY: both events have happened.
        unsafe { driver::cuEventElapsedTime(&mut milliseconds, start.0, end.0) }
            .during("reading the events")?;
        Ok(f64::from(milliseconds) * 1000.0)
    }
}

impl Drop for OwnedStream {
    fn drop(&mut self) {
        // SAFETY: the stream is ours, and the driver lets its work finish.
        self.device.0.release(|| unsafe { driver::cuStreamDestroy_v2(self.stream.raw()) });
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: the graph is ours, and the driver lets its work finish.
        self.queue.0.device.0.release(|| unsafe { driver::cuGraphExecDestroy(self.executable) });
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is ours.
        let _ = unsafe { driver::cuEventDestroy_v2(self.0) };
    }
}

/// `Sweep` in floor.cu.
#[repr(C)]
struct SweepArgs {
    memory: u64,
    quads: u64,
    sink: DevicePtr<u32>,
}

/// Kernels that merely read or write memory, 16 bytes at a time.
#[derive(Debug)]
pub struct Floor {
    read: Kernel,
    write: Kernel,
    sink: Buffer<u32>,
}

impl Floor {
    /// Loads the kernels.
    pub fn new(device: &Device) -> Result<Self> {
        let (read, write) = (device.kernel(&FLOOR, c"floor_read")?, device.kernel(&FLOOR, c"floor_write")?);
        Ok(Self { read, write, sink: device.upload(&[0])? })
    }

    /// Queues a read of a buffer, to its last whole 16 bytes.
    pub fn read<T: Plain>(&self, buffer: &Buffer<T>, stream: Stream) -> Result<()> {
        self.sweep(&self.read, buffer, stream)
    }

    /// Queues a write of arbitrary values over the same bytes.
    pub fn write<T: Plain>(&self, buffer: &mut Buffer<T>, stream: Stream) -> Result<()> {
        self.sweep(&self.write, buffer, stream)
    }

    fn sweep<T: Plain>(&self, kernel: &Kernel, buffer: &Buffer<T>, stream: Stream) -> Result<()> {
        let quads = buffer.len() * size_of::<T>() / 16;
        require(quads > 0, || "a floor needs 16 bytes at least".into())?;
        let args = SweepArgs { memory: buffer.ptr().address(), quads: quads as u64, sink: self.sink.ptr() };
        let grid = Grid::blocks(quads.div_ceil(QUADS_PER_THREAD * FLOOR_THREADS), FLOOR_THREADS);
        // SAFETY: the bytes are the buffer's own, and freeing it waits for the kernel.
        unsafe { kernel.launch(grid, &args, stream) }
    }
}
