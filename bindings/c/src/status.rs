//! Errors and panics, as codes with a message.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use logitmus_bindings::{Error, Kind, Result};

/// How a call ended. Later releases may add codes.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub enum LogitmusStatus {
    Ok = 0,
    InvalidArgument = 1,
    /// The arrays are no tree.
    InvalidTree = 2,
    OverLimit = 3,
    /// A search reached a step at which nothing is allowed.
    NoAllowedToken = 4,
    /// A search read NaN or +inf.
    BadLogit = 5,
    /// The settings are valid, but this device does not handle them.
    Unsupported = 6,
    /// There is no such GPU or driver, or no thread could be started.
    Unavailable = 7,
    /// The device has too little free memory.
    OutOfMemory = 8,
    /// The CUDA driver reported a failure.
    Driver = 9,
    /// A file is missing or damaged, or cannot be written.
    File = 10,
    /// Another thread is in a call on the same object.
    Busy = 11,
    /// A bug in logitmus. Free the object.
    Internal = 12,
}

thread_local! {
    static MESSAGE: RefCell<CString> = RefCell::default();
}

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn logitmus_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Why this thread's last failed call failed, in UTF-8. It is valid until the next one fails, and is never NULL.
#[unsafe(no_mangle)]
pub extern "C" fn logitmus_error_message() -> *const c_char {
    MESSAGE.try_with(|message| message.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// Runs the body of an exported function.
pub(crate) fn guarded(body: impl FnOnce() -> Result<()>) -> LogitmusStatus {
    let outcome = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(Error::at(Kind::Internal, "a bug in logitmus", cause.unwrap_or("it panicked")))
    });
    let Err(Error { kind, message }) = outcome else { return LogitmusStatus::Ok };
    // A call may come from a destructor, after the thread's own storage is gone.
    let _ =
        MESSAGE.try_with(|last| last.replace(CString::new(message.replace('\0', "\\0")).unwrap_or_default()));
    match kind {
        Kind::Invalid | Kind::WrongType => LogitmusStatus::InvalidArgument,
        Kind::InvalidTree => LogitmusStatus::InvalidTree,
        Kind::OverLimit => LogitmusStatus::OverLimit,
        Kind::NoAllowedToken => LogitmusStatus::NoAllowedToken,
        Kind::BadLogit => LogitmusStatus::BadLogit,
        Kind::Unsupported => LogitmusStatus::Unsupported,
        Kind::Unavailable => LogitmusStatus::Unavailable,
        Kind::OutOfMemory => LogitmusStatus::OutOfMemory,
        Kind::Driver => LogitmusStatus::Driver,
        Kind::File => LogitmusStatus::File,
        Kind::Busy => LogitmusStatus::Busy,
        Kind::Internal => LogitmusStatus::Internal,
    }
}
