//! The root actor of a service: starts its workers, restarts those that fail, and gives up on one
//! that keeps failing. It stops once it is told to drain and its last worker is done.

use std::{collections::HashMap, time::Duration};

use backon::ExponentialBackoff;
use futures::future::BoxFuture;
use ractor::{Actor, ActorCell, ActorId, ActorProcessingErr, ActorRef, SpawnErr, SupervisionEvent};
use slotkeep_model::{Code, Error, Fate};
use tokio::{sync::watch, time::Instant};

use crate::{Counter, Meter, Stop, worker::backoff};

/// A worker that fails more often than this, never lasting `SETTLED_AFTER`, ends the service.
const MAX_FAILURES: u32 = 5;
const SETTLED_AFTER: Duration = Duration::from_secs(60);

/// Spawns a fresh worker under the given supervisor.
pub(crate) type Spawn =
    Box<dyn Fn(ActorCell, Stop) -> BoxFuture<'static, Result<ActorId, SpawnErr>> + Send + Sync>;

pub(crate) enum Order {
    Add { name: String, stop: Stop, spawn: Spawn },
    Restart(Box<Child>),
    Drain,
}

pub(crate) struct Child {
    name: String,
    stop: Stop,
    spawn: Spawn,
    started: Instant,
    failures: u32,
    backoff: ExponentialBackoff,
}

pub(crate) struct Supervisor {
    pub meter: Meter,
    pub failure: watch::Sender<Option<Error>>,
}

#[derive(Default)]
pub(crate) struct Tree {
    children: HashMap<ActorId, Child>,
    draining: bool,
}

impl Supervisor {
    async fn start(&self, myself: &ActorRef<Order>, tree: &mut Tree, mut child: Child) {
        child.started = Instant::now();
        match (child.spawn)(myself.get_cell(), child.stop.clone()).await {
            Ok(id) => drop(tree.children.insert(id, child)),
            Err(_) => self.give_up(Code::RuntimeInvalid.error(format!("{} could not start", child.name))),
        }
    }

    fn restart(&self, myself: &ActorRef<Order>, mut child: Child, cause: ActorProcessingErr) {
        // Anything but our own error is a panic, whose text may quote the data in hand.
        let (error, fatal) = match cause.downcast::<Error>() {
            Ok(error) => ((*error).clone(), error.fate() == Fate::Stop),
            Err(_) => (Code::RuntimeInvalid.error("it panicked"), false),
        };
        if child.started.elapsed() > SETTLED_AFTER {
            (child.failures, child.backoff) = (0, backoff());
        }
        child.failures += 1;
        if fatal {
            return self.give_up(error);
        }
        self.meter.fault(&child.name, &error);
        if child.failures > MAX_FAILURES {
            return self.give_up(error.within(format!("{} keeps failing", child.name)));
        }
        self.meter.count(Counter::ActorRestarts, 1);
        let (myself, pause) = (myself.clone(), child.backoff.next().unwrap_or_default());
        tokio::spawn(async move {
            tokio::time::sleep(pause).await;
            // The supervisor is gone only when the service has stopped.
            let _ = myself.cast(Order::Restart(Box::new(child)));
        });
    }

    fn give_up(&self, error: Error) {
        self.failure.send_modify(|failure| *failure = failure.take().or(Some(error)));
    }

    fn take_stock(&self, myself: &ActorRef<Order>, tree: &Tree) {
        self.meter.update(|state| state.concurrency = tree.children.len() as u64);
        if tree.draining && tree.children.is_empty() {
            myself.stop(None);
        }
    }
}

impl Actor for Supervisor {
    type Msg = Order;
    type State = Tree;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<Order>, (): ()) -> Result<Tree, ActorProcessingErr> {
        Ok(Tree::default())
    }

    async fn handle(
        &self,
        myself: ActorRef<Order>,
        order: Order,
        tree: &mut Tree,
    ) -> Result<(), ActorProcessingErr> {
        match order {
            Order::Add { name, stop, spawn } => {
                let child =
                    Child { name, stop, spawn, started: Instant::now(), failures: 0, backoff: backoff() };
                self.start(&myself, tree, child).await;
            }
            Order::Restart(child) => self.start(&myself, tree, *child).await,
            Order::Drain => tree.draining = true,
        }
        self.take_stock(&myself, tree);
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        myself: ActorRef<Order>,
        event: SupervisionEvent,
        tree: &mut Tree,
    ) -> Result<(), ActorProcessingErr> {
        match event {
            SupervisionEvent::ActorTerminated(actor, ..) => {
                if let Some(child) = tree.children.remove(&actor.get_id()) {
                    self.meter.forget(&child.name);
                }
            }
            SupervisionEvent::ActorFailed(actor, cause) => {
                if let Some(child) = tree.children.remove(&actor.get_id()) {
                    self.restart(&myself, child, cause);
                }
            }
            _ => {}
        }
        self.take_stock(&myself, tree);
        Ok(())
    }
}
