use crate::{Reply, Request};

/// Anything that can be judged: a built-in implementation, a child process, or your engine.
pub trait Backend {
    /// Answers one request. The first is always [`Request::Hello`].
    ///
    /// An operation, kind or field that the engine does not handle gets [`Reply::Unsupported`].
    fn call(&mut self, request: &Request) -> Reply;
}

impl<B: Backend + ?Sized> Backend for Box<B> {
    fn call(&mut self, request: &Request) -> Reply {
        (**self).call(request)
    }
}
