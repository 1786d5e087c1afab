//! `agentctl setup`: gets a first model working, by storing a provider's key or by downloading a
//! local model. A first run without a model comes here through [`offer`].

mod download;
mod key;

use agentd_protocol::code;
use agentd_protocol::config::{ConfigSet, ConfigShow};
use agentd_protocol::model::{ModelKey, ModelShow, ModelSuggest};
use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use serde_json::json;

use crate::choices::Choices;
use crate::ctl::{Ctl, env};
use crate::exit::{refusal, usage};
use crate::{ask, output};

const OLLAMA: &str = "ollama";
/// The providers that the menu offers, each with its description.
const MENU: [(&str, &str); 6] = [
    ("anthropic", "a key for Anthropic"),
    ("openai", "a key for OpenAI"),
    ("openrouter", "a key for OpenRouter"),
    (OLLAMA, "a model on this machine, through Ollama"),
    ("gemini", "a key for Google's Gemini"),
    ("deepseek", "a key for DeepSeek"),
];

/// Store a provider's key, or download a local model
#[derive(clap::Args, Default)]
#[command(after_help = "\
For another server, such as vLLM or a gateway:
  agentctl config set providers.box '{ api = \"openai-chat\", base_url = \"http://HOST:PORT/v1\" }'
  agentctl config set model box/MODEL
  agentctl setup box    # only if it wants a key")]
pub(crate) struct Args {
    /// The provider: anthropic, openai, openrouter, gemini, deepseek, ollama or one of your own.
    /// Its key is asked for, or read from a pipe; ollama needs no key
    provider: Option<String>,
    /// Store a shell command that prints the key, instead of the key itself
    #[arg(long, value_name = "COMMAND", requires = "provider")]
    key_command: Option<String>,
    /// Remove the provider's stored key or command
    #[arg(long, requires = "provider", conflicts_with_all = ["key_command", "model"])]
    forget: bool,
    /// Use this model of the provider, instead of the default or the suggested model
    #[arg(short, long, requires = "provider", value_parser = NonEmptyStringValueParser::new())]
    model: Option<String>,
    /// Download the suggested model without asking
    #[arg(short, long)]
    yes: bool,
    /// Only print the name of the Ollama model that suits this machine's memory
    #[arg(long, conflicts_with_all = ["key_command", "forget", "model", "yes"])]
    suggest: bool,
}

pub(crate) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    if args.suggest {
        return ctl
            .print(&ModelSuggest::new(), |it| say!("{}", it.model))
            .await;
    }
    let provider = match &args.provider {
        Some(provider) => provider,
        None => ask_for_provider().await?,
    };
    if args.forget {
        let params = ModelKey::new(provider);
        return ctl
            .print(&params, |_| say!("No key is stored for {provider}."))
            .await;
    }

    let name = prepare_model(&args, ctl, provider).await?;

    // A model that the settings already name is replaced only if `--model` asks for another.
    let settings = ctl.call(&ConfigShow::new()).await?.settings;
    let model_in_use = match settings["model"].as_str() {
        Some(current) if args.model.is_none() => {
            if current != name && !current.starts_with(&format!("{name}/")) {
                note!(
                    "Your settings still name {current}. To change that: agentctl config set \
                     model {name}"
                );
            }
            current
        }
        _ => {
            let quoted = toml::Value::from(name.as_str()).to_string();
            ctl.call(&ConfigSet::new("model").value(quoted)).await?;
            &name
        }
    };

    if ctl.json {
        output::json(&json!({ "provider": provider, "model": model_in_use }));
    } else {
        note!("{name} is set up. `agentctl model test {name}` tries it.");
    }
    Ok(())
}

/// Runs the set-up if there is no model to use and the user can be asked.
pub(crate) async fn offer(ctl: &Ctl, choices: &Choices) -> Result<()> {
    if choices.named_model().is_some() || choices.local_only || ctl.json || !ask::is_possible() {
        return Ok(());
    }

    let params = ConfigShow::new().cwd(ctl.cwd.clone());
    let settings = ctl.call(&params).await?.settings;
    let has_route = ["local", "cloud", "execute"]
        .iter()
        .any(|key| settings["routing"][*key].is_string());
    if has_route || settings["model"].is_string() {
        return Ok(());
    }

    // Even with no setting, the daemon may find a model, such as by a key in the environment.
    match ctl.call(&ModelShow::new(&ctl.cwd).env(env())).await {
        Err(error) if refusal(&error) == Some(code::NO_MODEL) => {
            note!("No model is set up yet.");
            run(Args::default(), ctl).await
        }
        _ => Ok(()),
    }
}

/// Downloads the model or stores the key, and returns the value for the `model` setting:
/// `PROVIDER/MODEL`, or only the provider, which means its default model.
async fn prepare_model(args: &Args, ctl: &Ctl, provider: &str) -> Result<String> {
    let requested = args
        .model
        .as_deref()
        .map(|model| strip_provider(provider, model));

    if provider == OLLAMA && args.key_command.is_none() {
        let model = match requested {
            Some(model) => model.to_owned(),
            None => download::agree_on_model(ctl, args).await?,
        };
        download::pull(ctl, &model).await?;
        return Ok(format!("{provider}/{model}"));
    }

    key::store(ctl, provider, args.key_command.clone()).await?;
    Ok(match requested {
        Some(model) => format!("{provider}/{model}"),
        None => provider.to_owned(),
    })
}

/// Removes the provider from `PROVIDER/MODEL`, the form that `--model` takes in other commands.
fn strip_provider<'a>(provider: &str, model: &'a str) -> &'a str {
    match model.split_once('/') {
        // The names of OpenRouter's own models, such as `openrouter/auto`, begin with its name.
        Some(("openrouter", rest)) if !rest.contains('/') => model,
        Some((first, rest)) if first == provider && !rest.is_empty() => rest,
        _ => model,
    }
}

/// Shows the menu, and asks until the answer is a provider's number or name.
async fn ask_for_provider() -> Result<&'static str> {
    if !ask::is_possible() {
        return Err(usage(
            "there is no terminal to ask on: name a provider, as in `agentctl setup openai < \
             key.txt`",
        ));
    }
    for (number, (_, description)) in (1..).zip(MENU) {
        note!("  {number}  {description}");
    }
    note!("For another server, press Enter and see `agentctl setup --help`.");

    loop {
        let answer = ask::line("Which one? [1-6]").await?.unwrap_or_default();
        if answer.is_empty() {
            return Err(usage("nothing was set up: `agentctl setup` asks again"));
        }
        for (number, (provider, _)) in (1_usize..).zip(MENU) {
            if answer == provider || answer.parse() == Ok(number) {
                return Ok(provider);
            }
        }
    }
}
