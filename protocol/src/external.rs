//! Other vendors' agents. Such an agent is named wherever a model can be, as `agent:NAME`.

const MODEL_PREFIX: &str = "agent:";

/// The name that stands for agentd's own loop where an agent is asked for.
pub const OWN_AGENT: &str = "agentd";

/// The value of a `model` that hands the work to the agent with this name.
pub fn as_model(agent: &str) -> String {
    format!("{MODEL_PREFIX}{agent}")
}

/// The name of the agent that a `model` stands for, if it stands for one.
pub fn agent_in(model: &str) -> Option<&str> {
    model.strip_prefix(MODEL_PREFIX)
}
