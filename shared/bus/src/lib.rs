//! The JetStream streams, and bounded publishing and pulling.
//!
//! The bus only moves work. Any stream may be lost at any time; it is then made again, and producers
//! send again whatever PostgreSQL has no receipt for.

mod access;
mod connection;
mod events;
mod examination;
mod inbox;
mod publish;
mod replacement;
mod shape;
mod streams;
mod write_error;

pub use access::Access;
pub use connection::{Bus, BusSettings, Version};
pub use events::Events;
pub use examination::Examination;
pub use inbox::{Delivery, Inbox};
pub use publish::Published;
pub use shape::Shape;
pub use streams::{Backlog, Lane};

const TRACEPARENT: &str = "traceparent";

/// The client's own errors can hold the server's address and text, so they are not passed on.
fn unavailable<E>(doing: &'static str) -> impl FnOnce(E) -> slotkeep_model::Error {
    move |_| slotkeep_model::Code::BusUnavailable.error(format!("NATS did not answer while {doing}"))
}
