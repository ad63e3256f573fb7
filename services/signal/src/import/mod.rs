//! Sends saved `getBlock` and `getTransaction` results through the pipeline.
//!
//! One thread reads the files and cuts them into transactions; a few convert and verify those; the producer's window
//! holds all of them to the pace of extraction.

mod files;
mod layout;
mod reader;
mod record;
mod records;
mod rejection;
mod slots;
mod splitter;

use std::{
    ops::ControlFlow,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

pub use files::Input;
pub(crate) use files::unreadable;
use futures::StreamExt;
pub use rejection::Rejection;
use slotkeep_delivery::Producer;
use slotkeep_model::{Code, Network, Result, Slot};
use slotkeep_runtime::{Stop, chunks_at_once, off_thread};
use tokio_stream::wrappers::ReceiverStream;

pub struct Import {
    inputs: Vec<Input>,
    slot: Option<Slot>,
    bytes_read: Arc<AtomicU64>,
}

impl Import {
    /// Finds the files in `paths`. `slot` is that of the one block that they hold.
    pub fn new(paths: &[std::path::PathBuf], slot: Option<Slot>) -> Result<Self> {
        let inputs = files::find(paths)?;
        if slot.is_some() && inputs.len() > 1 {
            return Err(Code::SettingsInvalid.error(format!(
                "--slot is the slot of one block, but there are {} files: name each block's file SLOT.json",
                inputs.len()
            )));
        }
        Ok(Self { inputs, slot, bytes_read: Arc::default() })
    }

    pub fn files(&self) -> usize {
        self.inputs.len()
    }

    /// As they lie on disk; unknown with standard input.
    pub fn total_bytes(&self) -> Option<u64> {
        self.inputs.iter().map(Input::size_bytes).sum()
    }

    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Ordering::Relaxed)
    }

    /// Hands every good record to `producer`, unless stopped first.
    pub async fn send(
        &self,
        producer: &Producer,
        network: &Network,
        stop: &Stop,
        mut reject: impl FnMut(Rejection),
    ) -> Result<()> {
        let (chunks, receiver) = tokio::sync::mpsc::channel(1);
        let (inputs, bytes_read, slot) = (self.inputs.clone(), self.bytes_read.clone(), self.slot);
        // Not one of the runtime's threads, which would keep the process alive while standard input is silent.
        let reader = std::thread::spawn(move || {
            let _ =
                reader::read_inputs(inputs, slot, &bytes_read, |chunk| match chunks.blocking_send(chunk) {
                    Ok(()) => ControlFlow::Continue(()),
                    Err(_) => ControlFlow::Break(()),
                });
        });
        let verifies_signatures = network.verifies_signatures();
        let mut converted = ReceiverStream::new(receiver)
            .map(|chunk| {
                off_thread(Code::RuntimeInvalid, move || Ok(records::convert(chunk, verifies_signatures)))
            })
            .buffered(chunks_at_once());
        while let Some(next) = stop.run_until_cancelled(converted.next()).await {
            let Some(next) = next else {
                return reader.join().map_err(|_| Code::RuntimeInvalid.error("reading the files panicked"));
            };
            let (parcel, rejections) = next?;
            rejections.into_iter().for_each(&mut reject);
            stop.run_until_cancelled(producer.send(parcel)).await;
        }
        Ok(())
    }
}
