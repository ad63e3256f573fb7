//! Yellowstone's calls that have one answer.

use std::sync::Arc;

use futures::stream::Empty;
use serde_json::json;
use tonic::{Request, Response, Status, Streaming};
use yellowstone_grpc_proto::geyser::geyser_server::Geyser;
use yellowstone_grpc_proto::geyser::{self as proto};

use crate::node::state::{State, VERSION};
use crate::{Block, Replay};

/// For how many blocks a blockhash can be used.
const BLOCKHASH_LIFETIME: u64 = 150;

type Answer<T> = Result<Response<T>, Status>;
type NoStream<T> = Empty<Result<T, Status>>;

impl State {
    /// The oldest slot that `from_slot` may name. `None` when replay is disabled.
    pub fn first_replayable_slot(&self) -> Option<u64> {
        match self.setting(|settings| settings.replay) {
            Replay::Window(slots) => Some(self.tip().saturating_sub(slots).max(self.first_slot())),
            Replay::Empty => Some(0),
            Replay::Disabled => None,
        }
    }

    fn latest_block(&self) -> Result<Arc<Block>, Status> {
        self.tip_block().ok_or_else(|| Status::internal("block is not available yet"))
    }
}

#[tonic::async_trait]
impl Geyser for State {
    type SubscribeStream = NoStream<proto::SubscribeUpdate>;
    type SubscribeDeshredStream = NoStream<proto::SubscribeUpdateDeshred>;
    type SubscribeGossipStream = NoStream<proto::SubscribeUpdateGossip>;

    async fn subscribe(
        &self,
        _: Request<Streaming<proto::SubscribeRequest>>,
    ) -> Answer<Self::SubscribeStream> {
        Err(Status::internal("the router serves this method itself"))
    }

    async fn subscribe_deshred(
        &self,
        _: Request<Streaming<proto::SubscribeDeshredRequest>>,
    ) -> Answer<Self::SubscribeDeshredStream> {
        Err(Status::unimplemented("shreds are not simulated"))
    }

    async fn subscribe_gossip(
        &self,
        _: Request<proto::SubscribeGossipRequest>,
    ) -> Answer<Self::SubscribeGossipStream> {
        Err(Status::unimplemented("gossip is not simulated"))
    }

    async fn subscribe_replay_info(
        &self,
        _: Request<proto::SubscribeReplayInfoRequest>,
    ) -> Answer<proto::SubscribeReplayInfoResponse> {
        Ok(proto::SubscribeReplayInfoResponse { first_available: self.first_replayable_slot() }.into())
    }

    async fn ping(&self, request: Request<proto::PingRequest>) -> Answer<proto::PongResponse> {
        Ok(proto::PongResponse { count: request.get_ref().count }.into())
    }

    async fn get_latest_blockhash(
        &self,
        _: Request<proto::GetLatestBlockhashRequest>,
    ) -> Answer<proto::GetLatestBlockhashResponse> {
        let block = self.latest_block()?;
        Ok(Response::new(proto::GetLatestBlockhashResponse {
            slot: block.slot,
            blockhash: block.blockhash.to_string(),
            last_valid_block_height: block.block_height.unwrap_or_default() + BLOCKHASH_LIFETIME,
        }))
    }

    async fn get_block_height(
        &self,
        _: Request<proto::GetBlockHeightRequest>,
    ) -> Answer<proto::GetBlockHeightResponse> {
        let block_height = self.latest_block()?.block_height.unwrap_or_default();
        Ok(proto::GetBlockHeightResponse { block_height }.into())
    }

    async fn get_slot(&self, _: Request<proto::GetSlotRequest>) -> Answer<proto::GetSlotResponse> {
        Ok(proto::GetSlotResponse { slot: self.tip() }.into())
    }

    async fn is_blockhash_valid(
        &self,
        request: Request<proto::IsBlockhashValidRequest>,
    ) -> Answer<proto::IsBlockhashValidResponse> {
        let slot = self.latest_block()?.slot;
        let recent = self.chain.blocks(slot.saturating_sub(BLOCKHASH_LIFETIME)..=slot);
        let valid = recent.iter().any(|block| block.blockhash.to_string() == request.get_ref().blockhash);
        Ok(proto::IsBlockhashValidResponse { slot, valid }.into())
    }

    async fn get_version(&self, _: Request<proto::GetVersionRequest>) -> Answer<proto::GetVersionResponse> {
        let version = json!({"version": {"package": env!("CARGO_PKG_NAME"), "solana": VERSION}});
        Ok(proto::GetVersionResponse { version: version.to_string() }.into())
    }
}
