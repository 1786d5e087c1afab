//! The table of RPC methods. Registering a method also puts it in the OpenRPC document.
//!
//! A method is identified by the type of its params, which `agentd-protocol` declares together with
//! the method's name and result.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use agentd_core::ApiError;
use agentd_protocol::daemon::RpcDiscover;
use agentd_protocol::{Method, Subscription};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jsonrpsee::core::server::{
    Extensions, Methods, PendingSubscriptionSink, RpcModule, SubscriptionSink,
};
use jsonrpsee::types::{ErrorObject, ErrorObjectOwned};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::metrics::Metrics;
use super::openrpc::Catalogue;
use super::params::parse;
use crate::access::Caller;

/// Collects the methods while the daemon starts.
pub(crate) struct Router {
    module: RpcModule<()>,
    catalogue: Catalogue,
    metrics: Arc<OnceLock<Metrics>>,
}

/// Sends the items of an accepted subscription to its [`Sink`]. Create one with [`pump`].
pub(crate) type Pump = Box<dyn FnOnce(Sink) -> BoxFuture<'static, Result<(), Closed>> + Send>;

/// The way to the client of one subscription.
pub(crate) struct Sink(SubscriptionSink);

/// The subscription cannot go on, usually because its client has left.
pub(crate) struct Closed;

type Work<T> = BoxFuture<'static, Result<T, ApiError>>;
/// Parses a request's params, and returns the work that answers the request.
type Handler<T> = Arc<dyn Fn(Option<&str>, &Extensions) -> Result<Work<T>, ApiError> + Send + Sync>;

impl Router {
    pub(crate) fn new() -> Self {
        Self {
            module: RpcModule::new(()),
            catalogue: Catalogue::default(),
            metrics: Arc::default(),
        }
    }

    /// Returns the place of the metrics. Once it is filled, every call is counted and timed.
    pub(crate) fn metrics(&self) -> Arc<OnceLock<Metrics>> {
        self.metrics.clone()
    }

    /// Serves the method that `M` declares. Each call gets a clone of `handle`, and runs to its end
    /// in a task of its own, even when the client leaves.
    pub(crate) fn method<M, H, F>(&mut self, handle: &H, serve: fn(H, M) -> F)
    where
        M: Method,
        H: Clone + Send + Sync + 'static,
        F: Future<Output = Result<M::Result, ApiError>> + Send + 'static,
    {
        self.catalogue.add_method::<M>();
        let handle = handle.clone();
        let handler: Handler<_> = Arc::new(move |params, _| {
            let work = serve(handle.clone(), parse(params)?).boxed();
            Ok(encode_result(work))
        });
        self.register(M::NAME, handler);
    }

    /// Like [`method`](Self::method), for a method that must know who calls it.
    pub(crate) fn method_with_caller<M, H, F>(&mut self, handle: &H, serve: fn(H, M, Caller) -> F)
    where
        M: Method,
        H: Clone + Send + Sync + 'static,
        F: Future<Output = Result<M::Result, ApiError>> + Send + 'static,
    {
        self.catalogue.add_method::<M>();
        let handle = handle.clone();
        let handler: Handler<_> = Arc::new(move |params, extensions| {
            let caller = extensions.get::<Caller>().cloned();
            let caller = caller.ok_or_else(|| ApiError::failed("the request has no caller"))?;
            let work = serve(handle.clone(), parse(params)?, caller).boxed();
            Ok(encode_result(work))
        });
        self.register(M::NAME, handler);
    }

    /// Like [`method`](Self::method), for a result that is JSON text already.
    pub(crate) fn raw_method<M, H, F>(&mut self, handle: &H, serve: fn(H, M) -> F)
    where
        M: Method,
        H: Clone + Send + Sync + 'static,
        F: Future<Output = Result<Box<RawValue>, ApiError>> + Send + 'static,
    {
        self.catalogue.add_method::<M>();
        let handle = handle.clone();
        let handler: Handler<_> =
            Arc::new(move |params, _| Ok(serve(handle.clone(), parse(params)?).boxed()));
        self.register(M::NAME, handler);
    }

    /// Serves the subscription that `S` declares. `open` either refuses a request, or returns the
    /// pump that then runs until the client leaves.
    pub(crate) fn subscription<S, H, F>(&mut self, handle: &H, open: fn(H, S) -> F)
    where
        S: Subscription,
        H: Clone + Send + Sync + 'static,
        F: Future<Output = Result<Pump, ApiError>> + Send + 'static,
    {
        self.catalogue.add_subscription::<S>();
        let handle = handle.clone();
        let handler: Handler<_> =
            Arc::new(move |params, _| Ok(open(handle.clone(), parse(params)?).boxed()));
        self.register_subscription(S::NAME, S::NOTIFICATION, S::UNSUBSCRIBE, handler);
    }

    /// Adds `rpc.discover`, and returns the finished table.
    pub(crate) fn finish(mut self) -> Methods {
        let mut catalogue = self.catalogue.clone();
        catalogue.add_method::<RpcDiscover>();
        self.method(&catalogue, |catalogue, _: RpcDiscover| async move {
            Ok(catalogue.document())
        });
        self.module.into()
    }

    fn register(&mut self, name: &'static str, handler: Handler<Box<RawValue>>) {
        let metrics = self.metrics.clone();
        let registered = self
            .module
            .register_async_method(name, move |params, _, extensions| {
                let started = Instant::now();
                let metrics = metrics.clone();
                let task = handler(params.as_str(), &extensions).map(tokio::spawn);
                async move {
                    let result = async { task?.await.map_err(agentd_exec::task_failed)? }.await;
                    if let Some(metrics) = metrics.get() {
                        metrics.record_request(name, &result, started.elapsed());
                    }
                    result.map_err(error_object)
                }
            });
        assert!(registered.is_ok(), "{name} is registered twice");
    }

    fn register_subscription(
        &mut self,
        name: &'static str,
        notification: &'static str,
        unsubscribe: &'static str,
        handler: Handler<Pump>,
    ) {
        let registered = self.module.register_subscription(
            name,
            notification,
            unsubscribe,
            move |params, pending, _, extensions| {
                run_subscription(handler(params.as_str(), &extensions), pending)
            },
        );
        assert!(registered.is_ok(), "{name} is registered twice");
    }
}

/// Turns the result of `work` into JSON text. This is apart from [`Router::method`], so that its
/// code exists once for each type of result, and not once for each method.
fn encode_result<T: Serialize + 'static>(work: Work<T>) -> Work<Box<RawValue>> {
    Box::pin(async move { to_raw_value(&work.await?).map_err(ApiError::failed) })
}

/// Accepts or rejects a subscription, and runs its pump until the pump ends or the client leaves.
async fn run_subscription(open: Result<Work<Pump>, ApiError>, pending: PendingSubscriptionSink) {
    let opened = async { open?.await }.await;
    let pump = match opened {
        Ok(pump) => pump,
        Err(error) => return pending.reject(error_object(error)).await,
    };
    let Ok(sink) = pending.accept().await else {
        return;
    };
    tokio::select! {
        _ = pump(Sink(sink.clone())) => {}
        () = sink.closed() => {}
    }
}

/// Makes a [`Pump`] of an async closure.
pub(crate) fn pump<F>(send_items: impl FnOnce(Sink) -> F + Send + 'static) -> Pump
where
    F: Future<Output = Result<(), Closed>> + Send + 'static,
{
    Box::new(|sink| send_items(sink).boxed())
}

impl Sink {
    /// Sends an item, and waits while the client's queue is full.
    pub(crate) async fn send(&self, item: &impl Serialize) -> Result<(), Closed> {
        let json = to_raw_value(item).map_err(|_| Closed)?;
        self.send_json(json).await
    }

    /// Like [`send`](Self::send), for an item that is JSON text already.
    pub(crate) async fn send_json(&self, json: Box<RawValue>) -> Result<(), Closed> {
        self.0.send(json).await.map_err(|_| Closed)
    }
}

fn error_object(error: ApiError) -> ErrorObjectOwned {
    ErrorObject::owned(error.code, error.message, None::<()>)
}
