//! The environment of work that no client has given one, such as work that the web page starts.

use std::sync::Arc;

use agentd_config::own_env;
use agentd_core::ApiError;
use agentd_protocol::Env;
use parking_lot::Mutex;

use super::env::check;

/// It lives only in memory, and is empty by default. Cheap to clone.
#[derive(Clone, Default)]
pub(crate) struct DefaultEnv(Arc<Mutex<Arc<Env>>>);

impl DefaultEnv {
    pub(crate) fn of_daemon() -> Self {
        Self(Arc::new(Mutex::new(Arc::new(own_env()))))
    }

    pub(super) fn get(&self) -> Arc<Env> {
        self.0.lock().clone()
    }

    /// Makes it the daemon's own environment with `added` on top. Earlier additions are dropped.
    pub(crate) fn set_additions(&self, added: Env) -> Result<(), ApiError> {
        let mut env = own_env();
        env.extend(added);
        check(&env)?;
        agentd_policy::Secrets::remember_env(&env);
        *self.0.lock() = Arc::new(env);
        Ok(())
    }
}
