//! Workers that ask for the next task together all get the same one, and all but one lose the claim.
//! Once that happens, they are answered in turn, each after the one before has claimed. The answers stay the same.

use std::{sync::Mutex, time::Duration};

use tokio::{
    sync::{Mutex as AsyncMutex, watch},
    time::{Instant, timeout_at},
};

use crate::base::lock;

/// How long one lost claim keeps the throttle on.
const CROWDED_FOR: Duration = Duration::from_secs(1);
/// How long the one before has to claim. It may only have been looking.
const PATIENCE: Duration = Duration::from_millis(3);

#[derive(Default)]
pub struct ClaimThrottle {
    last_loss: Mutex<Option<Instant>>,
    claims: watch::Sender<()>,
    /// When the last caller passed, and the claims that have come since.
    last_pass: AsyncMutex<Option<(Instant, watch::Receiver<()>)>>,
}

impl ClaimThrottle {
    pub async fn pass(&self) {
        let mut last_pass = self.last_pass.lock().await;
        if lock(&self.last_loss).is_some_and(|loss| loss.elapsed() < CROWDED_FOR) {
            if let Some((passed, claims)) = last_pass.as_mut() {
                // A claim and the timeout both end the wait.
                let _ = timeout_at(*passed + PATIENCE, claims.changed()).await;
            }
            *last_pass = Some((Instant::now(), self.claims.subscribe()));
        }
    }

    pub fn note_claim(&self) {
        self.claims.send_replace(());
    }

    pub fn note_loss(&self) {
        *lock(&self.last_loss) = Some(Instant::now());
    }
}
