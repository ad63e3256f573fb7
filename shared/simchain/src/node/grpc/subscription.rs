//! One Yellowstone `Subscribe` stream.

use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use prost::Message;
use prost_types::Timestamp;
use serde_json::Value;
use tonic::{Code, Status};
use yellowstone_grpc_proto::geyser::subscribe_update::UpdateOneof;
use yellowstone_grpc_proto::geyser::{
    SlotStatus, SubscribeRequest, SubscribeUpdate, SubscribeUpdatePing, SubscribeUpdatePong,
    SubscribeUpdateSlot,
};

use super::filters::{Addressed, Content, Filters};
use crate::ledger::protobuf::{self, bank_id};
use crate::node::faults::Faults;
use crate::node::session::{Cursor, Planned, Protocol};
use crate::node::state::{State, Subscribed};
use crate::prepared::SPILLED;
use crate::{Block, Call, Method, Prepared, Replay};

pub struct Subscription {
    state: Arc<State>,
    echo: String,
    filters: Filters,
    counted: Option<Subscribed>,
}

/// A `SubscribeUpdate` for a transaction that is already encoded.
#[derive(Message)]
struct TransactionUpdate {
    #[prost(string, repeated, tag = "1")]
    filters: Vec<String>,
    #[prost(message, required, tag = "4")]
    transaction: EncodedTransaction,
    #[prost(message, required, tag = "11")]
    created_at: Timestamp,
}

/// A `SubscribeUpdateTransaction`. On the wire, a nested message and bytes are the same.
#[derive(Message)]
struct EncodedTransaction {
    #[prost(bytes = "bytes", tag = "1")]
    info: Bytes,
    #[prost(uint64, tag = "2")]
    slot: u64,
    #[prost(uint64, tag = "3")]
    bank_id: u64,
}

impl Subscription {
    pub fn new(state: Arc<State>, echo: String) -> Self {
        Self { state, echo, filters: Filters::default(), counted: None }
    }

    fn error(&self, code: Code, text: &str) -> Status {
        Status::new(code, format!("{text}{}", self.echo))
    }

    async fn subscribe(&mut self, request: &SubscribeRequest, cursor: &mut Cursor) -> Result<(), Status> {
        let call = Call { slot: request.from_slot, ..Call::new(Method::GrpcSubscribe, Value::Null) };
        let faults = self.state.receive(&call);
        faults.hold_up().await;
        if faults.error_code().is_some() {
            return Err(self.error(Code::Internal, "failed to get replay response"));
        }
        let filters = self
            .state
            .setting(|settings| settings.filter_limits.check_request(request))
            .and_then(|()| Filters::read(request));
        self.filters = filters.map_err(|error| {
            self.error(Code::InvalidArgument, &format!("failed to create filter: {error}"))
        })?;
        cursor.start(&self.state, self.replay_from(request.from_slot)?);
        self.counted = Some(self.state.subscribed());
        Ok(())
    }

    fn replay_from(&self, from_slot: Option<u64>) -> Result<Option<u64>, Status> {
        let Some(slot) = from_slot else { return Ok(None) };
        match self.state.first_replayable_slot() {
            None => Err(self.error(Code::Internal, "from_slot is not supported")),
            Some(first) if slot < first => {
                let text = format!("broadcast from {slot} is not available, last available: {first}");
                Err(self.error(Code::OutOfRange, &text))
            }
            Some(_) => {
                Ok(from_slot.filter(|_| self.state.setting(|settings| settings.replay != Replay::Empty)))
            }
        }
    }
}

impl Protocol for Subscription {
    type Request = SubscribeRequest;
    type Frame = Result<Vec<u8>, Status>;
    type Detail = Addressed;

    async fn answer(&mut self, request: SubscribeRequest, cursor: &mut Cursor) -> Option<Self::Frame> {
        if self.state.setting(|settings| settings.record_calls) {
            self.state.records().subscribe_requests.push(request.clone());
        }
        if let Some(ping) = request.ping {
            self.state.record(&Call::new(Method::Ping, Value::Null));
            return Some(Ok(encode(Vec::new(), UpdateOneof::Pong(SubscribeUpdatePong { id: ping.id }))));
        }
        self.subscribe(&request, cursor).await.err().map(Err)
    }

    fn plan(&self, prepared: &Prepared) -> Vec<Planned<Addressed>> {
        self.filters.plan(prepared, self.state.setting(|settings| settings.block_meta_first))
    }

    fn render(&self, prepared: &Prepared, planned: &Planned<Addressed>, faults: &Faults) -> Self::Frame {
        let block = &prepared.block;
        let filters = planned.detail.names.clone();
        let edited = |index: usize| faults.edited(&block.transactions[index]);
        let block_meta = || protobuf::block_meta(block, prepared.transaction_count);
        let update = match &planned.detail.content {
            Content::Transaction { index, encoded } => {
                let (slot, shown_index) = faults.place(block.slot, *index);
                let info = match encoded {
                    Some(encoded) if faults.0.is_empty() || prepared.is_spilled() => encoded.clone(),
                    None if prepared.is_spilled() => return Err(self.error(Code::Internal, SPILLED)),
                    _ => edited(*index).to_protobuf(shown_index).encode_to_vec().into(),
                };
                let transaction = EncodedTransaction { info, slot, bank_id: bank_id(slot) };
                let created_at = SystemTime::now().into();
                return Ok(TransactionUpdate { filters, transaction, created_at }.encode_to_vec());
            }
            Content::Status { index } => {
                let (slot, shown_index) = faults.place(block.slot, *index);
                UpdateOneof::TransactionStatus(protobuf::status(&edited(*index), slot, shown_index))
            }
            Content::Block { .. } if prepared.is_spilled() => return Err(self.error(Code::Internal, SPILLED)),
            Content::Block { indexes } => {
                let transactions = indexes.iter().map(|index| edited(*index).to_protobuf(*index));
                UpdateOneof::Block(protobuf::block(block_meta(), transactions.collect()))
            }
            Content::BlockMeta => UpdateOneof::BlockMeta(block_meta()),
            Content::Slot(status) => UpdateOneof::Slot(slot_update(block, *status)),
        };
        Ok(encode(filters, update))
    }

    fn ping(&self) -> Self::Frame {
        Ok(encode(Vec::new(), UpdateOneof::Ping(SubscribeUpdatePing {})))
    }

    fn farewell(&self, lagged: bool) -> Option<Self::Frame> {
        lagged.then(|| Err(self.error(Code::Internal, "lagged to send an update")))
    }
}

fn encode(filters: Vec<String>, update: UpdateOneof) -> Vec<u8> {
    SubscribeUpdate { filters, update_oneof: Some(update), created_at: Some(SystemTime::now().into()) }
        .encode_to_vec()
}

fn slot_update(block: &Block, status: SlotStatus) -> SubscribeUpdateSlot {
    let has_bank = !matches!(status, SlotStatus::SlotFirstShredReceived | SlotStatus::SlotCompleted);
    SubscribeUpdateSlot {
        slot: block.slot,
        parent: has_bank.then_some(block.parent_slot),
        status: status.into(),
        dead_error: None,
        bank_id: has_bank.then(|| bank_id(block.slot)),
    }
}
