//! Workers' requests that arrive together share one commit and one sync.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use super::{Scope, WorkerRequest};
use crate::{
    base::{Code, Error, Result, log, panics},
    context::Context,
    say,
    store::Tx,
    task::Task,
};

const MAX_BATCH: usize = 256;

const FEW: usize = 4;

type Ticket = (Scope, WorkerRequest, oneshot::Sender<Result<Option<Task>>>);

/// Each request's own result, unless their commit failed.
type Results = Result<Vec<Result<Option<Task>>>>;

#[derive(Clone)]
pub struct WriteBatcher(mpsc::UnboundedSender<Ticket>);

impl WriteBatcher {
    pub fn open(context: Arc<Context>) -> Self {
        let (sender, mut tickets) = mpsc::unbounded_channel::<Ticket>();
        tokio::spawn(async move {
            while let Some(first) = tickets.recv().await {
                // Lets the other requests that have arrived join in.
                tokio::task::yield_now().await;
                let mut batch = vec![first];
                while batch.len() < MAX_BATCH
                    && let Ok(ticket) = tickets.try_recv()
                {
                    batch.push(ticket);
                }
                // A task must not be given to a caller that has hung up.
                batch.retain(|(_, request, reply)| {
                    !(matches!(request, WorkerRequest::Take { .. }) && reply.is_closed())
                });
                serve_batch(&context, batch).await;
            }
        });
        Self(sender)
    }

    /// Answers once the request's change, if any, is on disk.
    pub async fn submit(&self, scope: Scope, request: WorkerRequest) -> Result<Option<Task>> {
        let (reply, answer) = oneshot::channel();
        let stopping = || Error::trouble(Code::Stopping, say!("offpeak is stopping.", "offpeak は停止中です。"));
        self.0.send((scope, request, reply)).map_err(|_| stopping())?;
        answer.await.map_err(|_| stopping())?
    }
}

/// A panic is this batch's error, and later batches are still served.
async fn serve_batch(context: &Arc<Context>, batch: Vec<Ticket>) {
    if let Some(results) = panics::catch(|| serve_at_once(context, &batch)).unwrap_or_else(|bug| Some(Err(bug))) {
        return answer(batch, results);
    }
    let context = context.clone();
    let served = tokio::task::spawn_blocking(move || {
        let results = panics::catch(|| serve(&context, &batch)).flatten();
        answer(batch, results);
    });
    log::failure("serving workers", served.await.map_err(|error| panics::bug(&error.to_string())));
}

fn carry_out_all(tx: &mut Tx, batch: &[Ticket]) -> Results {
    batch.iter().map(|(scope, request, _)| tx.step(|tx| scope.carry_out(tx, request))).collect()
}

fn answer(batch: Vec<Ticket>, results: Results) {
    let results = results.unwrap_or_else(|error| vec![Err(error); batch.len()]);
    for ((_, _, reply), result) in batch.into_iter().zip(results) {
        // A caller that has hung up needs no answer.
        let _ = reply.send(result);
    }
}

fn serve(context: &Context, batch: &[Ticket]) -> Results {
    let work = |tx: &mut Tx| carry_out_all(tx, batch);
    let only_reads = batch.iter().all(|(_, request, _)| matches!(request, WorkerRequest::Next));
    if only_reads { context.store.read(work) } else { context.store.write(work) }
}

/// Waking another thread costs more than a few requests do. `None` if there are many, or they would have to wait.
fn serve_at_once(context: &Context, batch: &[Ticket]) -> Option<Results> {
    // Reads go this way too, since only the writer's cache outlasts a commit.
    if batch.len() > FEW {
        return None;
    }
    context.store.try_write(|tx| carry_out_all(tx, batch))
}
