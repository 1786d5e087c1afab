//! `agentctl model`: lists, describes and tests models, and refreshes their prices.

use agentd_protocol::model::{
    ModelInfo, ModelList, ModelRefresh, ModelShow, ModelTest, ModelTested, Providers,
};
use anyhow::{Result, ensure};

use crate::ctl::{Ctl, env};
use crate::output::{Line, human, style};

/// List and test models, and see which one is used
#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Show what is known about a model, without running it
    Show {
        /// The model, as PROVIDER/MODEL [default: the model that a new session here would use]
        model: Option<String>,
    },
    /// List the models of each provider that can be reached
    List,
    /// Send a model one short request, to see that it answers and calls tools
    Test {
        /// The model, as PROVIDER/MODEL [default: the model that a new session here would use]
        model: Option<String>,
    },
    /// Download the current prices, windows and output limits of well-known models
    Refresh {
        /// Take the data.json of genai-prices from this mirror
        #[arg(long, value_name = "URL")]
        prices: Option<String>,
        /// Take LiteLLM's model_prices_and_context_window.json from this mirror
        #[arg(long, value_name = "URL")]
        limits: Option<String>,
    },
}

pub(crate) async fn run(args: Args, ctl: &Ctl) -> Result<()> {
    match args.verb {
        Verb::Show { model } => {
            let params = ModelShow::new(&ctl.cwd).model(model).env(env());
            ctl.print(&params, print_model).await
        }
        Verb::List => {
            let params = ModelList::new(&ctl.cwd).env(env());
            ctl.print(&params, print_providers).await
        }
        Verb::Test { model } => test(ctl, model).await,
        Verb::Refresh { prices, limits } => {
            let params = ModelRefresh::new()
                .prices_url(prices)
                .limits_url(limits)
                .env(env());
            ctl.print(&params, |refreshed| {
                let models = human::count(refreshed.models as usize, "model");
                say!(
                    "Saved the figures of {models} in {}.",
                    human::path(&refreshed.file)
                );
            })
            .await
        }
    }
}

async fn test(ctl: &Ctl, model: Option<String>) -> Result<()> {
    let params = ModelTest::new(&ctl.cwd).model(model).env(env());
    let tested = ctl.report(&params, print_tested).await?;
    ensure!(
        tested.called_tool,
        "the model did not call the tool that it was asked to: try tool_mode = \"json\" under \
         [models.{:?}]",
        tested.model
    );
    Ok(())
}

fn print_tested(tested: &ModelTested) {
    let time = human::duration(tested.duration_ms);
    say!("{} answered in {time}.", tested.model);
}

fn print_providers(list: &Providers) {
    for entry in &list.providers {
        let provider = &entry.provider;
        for model in &entry.models {
            say!("{provider}/{model}");
        }
        if let Some(problem) = &entry.problem {
            Line::styled(style::DIM, format!("{provider}: {problem}")).note();
        }
    }

    if list.providers.iter().all(|entry| entry.models.is_empty()) {
        note!(
            "No provider lists a model. `agentctl model show` names the one in use, and `agentctl \
             setup` sets one up."
        );
    }
}

fn print_model(info: &ModelInfo) {
    let location = if info.local {
        "on this machine"
    } else {
        "elsewhere"
    };
    let prompt = if info.small {
        "short, with few tools"
    } else {
        "full"
    };

    say!("{}, because {}", info.model, info.reason);
    if agentd_protocol::external::agent_in(&info.model).is_some() {
        return;
    }
    say!("runs    {location}");
    say!(
        "window  {} tokens, of which a reply may take {}",
        info.context_window,
        info.max_output
    );
    match info.input_price.zip(info.output_price) {
        Some((0.0, 0.0)) => say!("price   free"),
        Some((input, output)) => {
            say!("price   ${input:.2} for a million tokens of input, and ${output:.2} for output");
        }
        None => say!("price   unknown"),
    }
    if !info.efforts.is_empty() {
        let efforts: Vec<_> = info.efforts.iter().map(|effort| effort.as_str()).collect();
        say!("efforts {}", efforts.join(", "));
    }
    say!("tools   {}", info.tool_mode);
    say!("prompt  {prompt}");
}
