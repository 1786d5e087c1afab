//! Generates the OpenRPC document, which `rpc.discover` returns, from the declarations of the
//! registered methods.

use agentd_protocol::{Method, Subscription, code};
use agentd_text::unwrap_descriptions;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value, json};

/// The name, code and meaning of each error.
const ERRORS: [(&str, i32, &str); 13] = [
    ("parseError", code::PARSE_ERROR, "The text is not JSON."),
    (
        "invalidRequest",
        code::INVALID_REQUEST,
        "The JSON is not a request.",
    ),
    (
        "methodNotFound",
        code::METHOD_NOT_FOUND,
        "There is no such method.",
    ),
    (
        "invalidParams",
        code::INVALID_PARAMS,
        "A param is missing, unknown or wrong.",
    ),
    (
        "failed",
        code::FAILED,
        "The request was right, and the work failed.",
    ),
    (
        "tooLarge",
        code::TOO_LARGE,
        "The request, or a part of it, is past a limit.",
    ),
    ("notFound", code::NOT_FOUND, "Nothing has this id."),
    ("conflict", code::CONFLICT, "The present state forbids it."),
    ("settings", code::SETTINGS, "A settings file is wrong."),
    (
        "noModel",
        code::NO_MODEL,
        "No model is set, and none was found.",
    ),
    (
        "storage",
        code::STORAGE,
        "The database could not be read or written. The request had no effect.",
    ),
    (
        "untrusted",
        code::UNTRUSTED,
        "The project must be trusted first.",
    ),
    (
        "forbidden",
        code::FORBIDDEN,
        "The login may not do this, or was revoked.",
    ),
];

/// Builds a schema, and adds the definitions that it refers to to the generator.
type SchemaFn = fn(&mut SchemaGenerator) -> Schema;

/// The registered methods. It holds only functions, so that no schema is built until a client asks.
#[derive(Clone, Default)]
pub(crate) struct Catalogue {
    methods: Vec<MethodEntry>,
}

#[derive(Clone)]
struct MethodEntry {
    name: &'static str,
    params: SchemaFn,
    result: SchemaFn,
    subscription: Option<SubscriptionEntry>,
}

/// What a subscription has beyond a plain method.
#[derive(Clone)]
struct SubscriptionEntry {
    /// The name of the notification that carries each item.
    notification: &'static str,
    /// The name of the method that ends the subscription.
    unsubscribe: &'static str,
    item: SchemaFn,
}

impl Catalogue {
    pub(crate) fn add_method<M: Method>(&mut self) {
        self.methods.push(MethodEntry {
            name: M::NAME,
            params: M::json_schema,
            result: SchemaGenerator::subschema_for::<M::Result>,
            subscription: None,
        });
    }

    pub(crate) fn add_subscription<S: Subscription>(&mut self) {
        self.methods.push(MethodEntry {
            name: S::NAME,
            params: S::json_schema,
            // The result is the id of the subscription.
            result: String::json_schema,
            subscription: Some(SubscriptionEntry {
                notification: S::NOTIFICATION,
                unsubscribe: S::UNSUBSCRIBE,
                item: SchemaGenerator::subschema_for::<S::Item>,
            }),
        });
    }

    /// Builds the OpenRPC document.
    pub(crate) fn document(&self) -> Value {
        let mut settings = SchemaSettings::draft07();
        settings.definitions_path = "/components/schemas".into();
        let mut generator = settings.into_generator();

        let mut methods = Vec::new();
        for entry in &self.methods {
            methods.push(entry.describe(&mut generator));
            if let Some(subscription) = &entry.subscription {
                methods.push(describe_unsubscribe(subscription.unsubscribe, entry.name));
            }
        }
        methods.sort_by_key(|method| method["name"].as_str().map(str::to_owned));

        // Notifications are kept out of `methods`, which holds only what a client may call.
        let notifications: Vec<Value> = methods.iter().filter_map(describe_notification).collect();
        let errors: Value = ERRORS
            .into_iter()
            .map(|(name, code, message)| (name, json!({ "code": code, "message": message })))
            .collect();
        let mut definitions = generator.take_definitions(true);
        definitions.sort_keys();

        let mut document = json!({
            "openrpc": "1.3.2",
            "info": { "title": "agentd", "version": env!("CARGO_PKG_VERSION") },
            "methods": methods,
            "x-notifications": notifications,
            "components": { "schemas": definitions, "errors": errors },
        });
        unwrap_descriptions(&mut document);
        document
    }
}

impl MethodEntry {
    fn describe(&self, generator: &mut SchemaGenerator) -> Value {
        let params = (self.params)(generator).to_value();
        let result = (self.result)(generator);
        let mut method = json!({
            "name": self.name,
            "description": params["description"].as_str().unwrap_or_default(),
            "paramStructure": "by-name",
            "params": describe_params(&params),
            "result": { "name": "result", "schema": result },
        });
        if let Some(subscription) = &self.subscription {
            let item = (subscription.item)(generator);
            method["x-notification"] =
                json!({ "method": subscription.notification, "result": item });
        }
        method
    }
}

/// Lists the fields in the schema of a method's params, because OpenRPC describes each by itself.
fn describe_params(params: &Value) -> Vec<Value> {
    let required_names = params["required"].as_array();
    let mut descriptions = Vec::new();
    for (name, schema) in params["properties"].as_object().into_iter().flatten() {
        let required = required_names.is_some_and(|names| names.contains(&json!(name)));
        descriptions.push(json!({ "name": name, "required": required, "schema": schema }));
    }
    descriptions
}

fn describe_unsubscribe(name: &str, subscribe_method: &str) -> Value {
    json!({
        "name": name,
        "description": format!("Ends a subscription that `{subscribe_method}` began."),
        "paramStructure": "by-position",
        "params": [subscription_id_param()],
        "result": { "name": "result", "schema": { "type": "boolean" } },
    })
}

/// Describes the notification that a method sends, if the method is a subscription.
fn describe_notification(method: &Value) -> Option<Value> {
    let notification = method.get("x-notification")?;
    let subscribe_method = method["name"].as_str()?;
    Some(json!({
        "name": notification["method"],
        "description": format!("One item of a subscription that `{subscribe_method}` began."),
        "paramStructure": "by-name",
        "params": [
            subscription_id_param(),
            { "name": "result", "required": true, "schema": notification["result"] },
        ],
    }))
}

fn subscription_id_param() -> Value {
    json!({ "name": "subscription", "required": true, "schema": { "type": "string" } })
}
